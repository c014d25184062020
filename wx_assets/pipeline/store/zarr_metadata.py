"""All of a store's Zarr but the shards: metadata, coordinates and the other small arrays."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.store.static import Static
from wx_catalog.frames.packing import MISSING
from wx_catalog.frames.shards import LZ4_LEVEL, ShardLayout
from wx_catalog.times import UNITS

_FLAT_KEYS: Any = {"name": "default", "configuration": {"separator": "."}}
_LZ4 = BloscCodec(cname="lz4", clevel=LZ4_LEVEL, shuffle="shuffle", typesize=4)
_UNPACKING = f"value = packed * scale + offset, or missing where packed is {MISSING}"


def write_metadata(
    path: Path, assembly: Assembly, layout: ShardLayout, static: Static, packing: dict[str, Any]
) -> None:
    group = zarr.create_group(path, zarr_format=3)
    times, grid = assembly.times, assembly.grid
    group.create_array(
        layout.array_name,
        shape=(len(times), *layout.frame_shape),
        dtype=layout.dtype,
        chunks=(1, *layout.chunk_shape),
        shards=(layout.steps, *layout.frame_shape),
        serializer=BytesCodec(endian="little"),
        compressors=[*[_LZ4] * layout.is_compressed, Crc32cCodec()],
        fill_value=MISSING if layout.is_packed else np.nan,
        chunk_key_encoding=_FLAT_KEYS,
        dimension_names=("time", "channel", *grid.dims),
        attributes={"coordinates": "lat lon"} if grid.is_curvilinear else {},
    )
    _add(group, "time", times.seconds, units=UNITS, calendar=times.calendar)
    _add(group, "channel", np.array(assembly.channels, np.dtypes.StringDType()))
    for name, (axes, values, attrs) in grid.coords.items():
        _add(group, name, values, axes, **attrs)
    for name, values in packing.items():
        _add(group, name, values, ("time", "channel"), comment=_UNPACKING)
    if static.names:
        _add(group, "static_field", np.array(static.names, np.dtypes.StringDType()))
        _add(group, "static", static.values, ("static_field", *grid.dims))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(path)


def _add(
    group: zarr.Group, name: str, values: NDArray[Any], axes: tuple[str, ...] = (), **attrs: Any
) -> None:
    """With no `axes`, the array is a coordinate."""
    group.create_array(
        name,
        data=values,
        chunks=values.shape,
        chunk_key_encoding=_FLAT_KEYS,
        dimension_names=axes or (name,),
        attributes=attrs,
        config={"write_empty_chunks": True},
    )
