"""Writing all of a store's Zarr but the shards: its metadata, coordinates and small arrays.

wx reads none of this. It is there so that xarray and other Zarr libraries can open the store.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BytesCodec, Crc32cCodec

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.store.static_recipes import StaticFields
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.times import UNITS

# Chunks are named `c.0.0.0.0`, all in one folder, and not `c/0/0/0/0`.
_FLAT_KEYS: Any = {"name": "default", "configuration": {"separator": "."}}


def write_metadata(
    path: Path,
    assembly: Assembly,
    layout: ShardLayout,
    static: StaticFields,
    packing: dict[str, Any],
) -> None:
    """Create the Zarr group at `path`, ready for its shards to be linked in.

    `packing` has an array (time, channel) for each of the encoding's `zarr_columns`.
    """
    group = zarr.create_group(path, zarr_format=3)
    times, grid = assembly.times, assembly.grid
    _declare_sharded_array(group, assembly, layout)
    _add_array(group, "time", times.seconds, units=UNITS, calendar=times.calendar)
    _add_array(group, "channel", np.array(assembly.channels, np.dtypes.StringDType()))
    for name, (dims, values, attrs) in grid.coords.items():
        _add_array(group, name, values, dims, **attrs)
    for name, values in packing.items():
        _add_array(group, name, values, ("time", "channel"), comment=layout.encoder.zarr_formula)
    if static.names:
        _add_array(group, "static_field", np.array(static.names, np.dtypes.StringDType()))
        _add_array(group, "static", grid.as_fields(static.values), ("static_field", *grid.dims))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(path)


def _declare_sharded_array(group: zarr.Group, assembly: Assembly, layout: ShardLayout) -> None:
    """Describe, in Zarr's terms, the bytes that `shard_bytes` writes."""
    encoding, grid = layout.encoder, assembly.grid
    frame_shape = (layout.channels, *grid.field_shape)
    group.create_array(
        encoding.array_name,
        shape=(len(assembly.times), *frame_shape),
        dtype=encoding.dtype,
        chunks=(1, layout.chunk_channels, *grid.field_shape),
        shards=(layout.steps, *frame_shape),
        serializer=BytesCodec(endian="little"),
        compressors=[*encoding.zarr_codecs(), Crc32cCodec()],
        fill_value=encoding.fill_value,
        chunk_key_encoding=_FLAT_KEYS,
        dimension_names=("time", "channel", *grid.dims),
        attributes={"coordinates": " ".join(grid.auxiliary_coordinates)}
        if grid.auxiliary_coordinates
        else {},
    )


def _add_array(
    group: zarr.Group, name: str, values: NDArray[Any], dims: tuple[str, ...] = (), **attrs: Any
) -> None:
    """Write a small array as one chunk. With no `dims`, it is a coordinate."""
    group.create_array(
        name,
        data=values,
        chunks=values.shape,
        chunk_key_encoding=_FLAT_KEYS,
        dimension_names=dims or (name,),
        attributes=attrs,
        config={"write_empty_chunks": True},
    )
