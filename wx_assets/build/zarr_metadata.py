"""All of a store's Zarr but the shards: metadata and coordinates."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BytesCodec, Crc32cCodec

from wx_assets.build.assemble import Assembly
from wx_training.artifacts.shards import ShardLayout
from wx_training.artifacts.store import FIELDS
from wx_training.artifacts.times import UNITS

_FLAT_KEYS: Any = {"name": "default", "configuration": {"separator": "."}}


def write_metadata(path: Path, assembly: Assembly, layout: ShardLayout) -> None:
    group = zarr.create_group(path, zarr_format=3)
    times, grid = assembly.times, assembly.grid
    group.create_array(
        FIELDS,
        shape=(len(times), *layout.frame_shape),
        dtype="float32",
        chunks=(1, *layout.chunk_shape),
        shards=(layout.steps, *layout.frame_shape),
        serializer=BytesCodec(endian="little"),
        compressors=[Crc32cCodec()],
        fill_value=np.nan,
        chunk_key_encoding=_FLAT_KEYS,
        dimension_names=("time", "channel", "lat", "lon"),
    )
    _coordinate(group, "time", times.seconds, {"units": UNITS, "calendar": times.calendar})
    _coordinate(group, "channel", np.array(assembly.channels, np.dtypes.StringDType()), {})
    _coordinate(group, "lat", grid.lat, {"units": "degrees_north", "standard_name": "latitude"})
    _coordinate(group, "lon", grid.lon, {"units": "degrees_east", "standard_name": "longitude"})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(path)


def _coordinate(group: zarr.Group, name: str, values: NDArray[Any], attrs: dict[str, Any]) -> None:
    group.create_array(
        name,
        data=values,
        chunks=values.shape,
        chunk_key_encoding=_FLAT_KEYS,
        dimension_names=(name,),
        attributes=attrs,
        config={"write_empty_chunks": True},
    )
