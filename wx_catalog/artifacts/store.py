"""The `zarr_store` artifact, for reading."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.errors import WxError
from wx_catalog.frames.packing import unpack
from wx_catalog.frames.shards import ShardLayout, read_chunk, shard_name
from wx_catalog.grids.grid import make_grid
from wx_catalog.storage.url import Url
from wx_catalog.times import TimeAxis

ZARR = "data.zarr"
# The Zarr's small arrays again, so that training opens a store without importing Zarr.
AXES, PACKING, MAPS = "axes.npz", "packing.npz", "maps.npz"


class Store:
    def __init__(self, artifact: Artifact) -> None:
        axes = artifact.arrays(AXES)
        self.artifact = artifact
        self.channels: tuple[str, ...] = tuple(artifact.identity["channels"])
        self.times = TimeAxis(axes["time"], artifact.identity["calendar"])
        self.grid = make_grid(axes["lat"], axes["lon"])
        self.hashes: NDArray[np.uint64] = axes["hash"]  # Of all channels, for each time.
        self.layout = ShardLayout(**artifact.details["layout"])
        self.path = artifact.place / ZARR
        self.shard_folder = self.path / self.layout.array_name
        self.is_remote = artifact.origin is not None
        self.shape = (len(self.times), *self.layout.frame_shape)

    @cached_property
    def packing(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The scale and offset (time, channel) of an int16 store. Empty for others."""
        if not self.layout.is_packed:
            return np.empty((0, 0), np.float32), np.empty((0, 0), np.float32)
        arrays = self.artifact.arrays(PACKING)
        return arrays["scale"], arrays["offset"]

    def static(self) -> dict[str, NDArray[np.float32]]:
        values = self.artifact.arrays(MAPS)["static"]
        return dict(zip(self.artifact.identity["static"]["names"], values, strict=True))

    def missing(self) -> NDArray[np.bool_]:
        bits = np.unpackbits(self.artifact.arrays(MAPS)["missing"], count=prod(self.shape[1:]))
        return bits.view(bool).reshape(self.shape[1:])

    def shard_path(self, frame: int) -> Path | Url:
        return self.shard_folder / shard_name(frame // self.layout.steps)

    def read(self, frames: Sequence[int], channels: Sequence[int]) -> NDArray[np.float32]:
        """Verified physical values (frame, channel, lat, lon)."""
        out = np.empty((len(frames), len(channels), *self.grid.shape), self.layout.dtype)
        for place, frame in enumerate(frames):
            try:
                self.read_frame(frame, channels, out[place])
            except OSError as error:
                raise self.unreadable(frame, error) from error
        if self.layout.is_packed:
            return unpack(out, *(each[np.ix_(frames, channels)] for each in self.packing))
        return out

    def read_frame(self, frame: int, channels: Sequence[int], out: NDArray[Any]) -> None:
        """Verified values as they are stored. Raises OSError for a fault that may pass."""
        layout, path = self.layout, self.shard_path(frame)
        first = frame % layout.steps * layout.chunks_per_step
        if layout.chunk_channels == 1:
            for place, channel in enumerate(channels):
                read_chunk(path, layout, first + channel, out[place])
        else:
            chunk = np.empty(layout.chunk_shape, layout.dtype)
            read_chunk(path, layout, first, chunk)
            out[:] = chunk[list(channels)]

    def unreadable(self, frame: int, cause: object) -> WxError:
        return WxError(
            f"{self.shard_path(frame)}: cannot read {self.times.iso(frame)} ({cause}). "
            "Check the disk, the mount or the connection, and the permissions, then try again."
        )
