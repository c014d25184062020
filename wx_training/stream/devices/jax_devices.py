"""Batches as sharded JAX arrays: each device gets its own block, straight from the host."""

from collections.abc import Sequence
from math import prod
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_training.stream.devices.placement import PAIRED, ArrayLayout, BlockIndex, Placement

_AXES = ("batch", "time", "channel", "lat", "lon")
_POINT_AXES = ("batch", "time", "channel", "point")
_KEYWORD_FOR_LENGTH = {
    "batch": "`batch_size`",
    "lat": "`patch_size`, `crop`",
    "lon": "`patch_size`, `crop`",
    "point": "`region`",
}


class OnDevices:
    """The placement on JAX's devices, by a sharding over (batch, time, channel, lat, lon)."""

    def __init__(self, sharding: NamedSharding) -> None:
        self.sharding = sharding
        self.platform: str = sharding.mesh.devices.flat[0].platform

    def windows(self, batch_size: int) -> slice:
        """All of them, as a JAX array stands for the global batch on every host."""
        return slice(0, batch_size)

    def layout(self, name: str, shape: tuple[int, ...]) -> ArrayLayout:
        """Shard one array on those axes that it has in common with `inputs`."""
        spec = list(self.sharding.spec)
        if name == "mask" or name.startswith(PAIRED):  # The other has a grid of its own.
            spec = spec[:1]
        elif name == "forcings":  # Its time and channel axes have other lengths.
            spec = [None if axis in (1, 2) else names for axis, names in enumerate(spec)]
        sharding = self.sharding.update(spec=PartitionSpec(*spec))
        check_divisible(name, shape, sharding)
        return DeviceLayout(shape, sharding)

    def unsharded(self) -> Placement:
        """The placement on this host's first device."""
        return OnDevices(_shard_batch_axis(self.sharding.mesh.local_devices[:1]))


class DeviceLayout:
    """The blocks of one sharded array that this host's devices hold."""

    def __init__(self, shape: tuple[int, ...], sharding: NamedSharding) -> None:
        self.shape = shape
        self.sharding = sharding
        self.blocks: list[BlockIndex] = []
        self.devices: list[list[Any]] = []
        for device, index in sharding.addressable_devices_indices_map(shape).items():
            block = self._with_bounds(index or ())
            if block not in self.blocks:  # Devices that hold the same block share one read.
                self.blocks.append(block)
                self.devices.append([])
            self.devices[self.blocks.index(block)].append(device)

    def put(self, blocks: Sequence[NDArray[Any]]) -> jax.Array:
        """Send each block to its devices, and wait: JAX returns before it has read the memory."""

        def block_at(index: Any) -> NDArray[Any]:
            if len(blocks) == 1:
                return blocks[0]
            return blocks[self.blocks.index(self._with_bounds(index))]

        # This takes a third of the time of `device_put`, which shows on small batches.
        array = jax.make_array_from_callback(self.shape, self.sharding, block_at)
        return array.block_until_ready()

    def join(self, shards: Sequence[jax.Array]) -> jax.Array:
        """Make the array from a shard that is already on each device."""
        return jax.make_array_from_single_device_arrays(self.shape, self.sharding, list(shards))

    def empty(self) -> jax.Array:
        """Make the array, if it has an axis of length 0."""
        shapes = [[span.stop - span.start for span in block] for block in self.blocks]
        return self.put([np.empty(shape, np.float32) for shape in shapes])

    def _with_bounds(self, index: BlockIndex) -> BlockIndex:
        """The same block with every start and stop as a number, where JAX may give None."""
        spans = zip(index, self.shape, strict=True)
        return tuple(slice(*span.indices(size)[:2]) for span, size in spans)


def choose_sharding(backend: str | None, num_devices: int | None, sharding: Any) -> NamedSharding:
    """The user's `sharding`, or else the batch axis over `num_devices` devices of every host."""
    if sharding is not None:
        _check_sharding(sharding, backend, num_devices)
        return sharding
    by_host: dict[int, list[Any]] = {}
    for device in _backend_devices(backend):
        by_host.setdefault(device.process_index, []).append(device)
    fewest = min(by_host.values(), key=len)
    if num_devices is not None and num_devices > len(fewest):
        raise WxError(
            f"`num_devices` is {num_devices}, but this host has {len(fewest)} "
            f"({fewest[0].platform}). Lower it, or on a CPU set JAX_NUM_CPU_DEVICES={num_devices}."
        )
    devices = []
    for host in sorted(by_host):
        devices.extend(by_host[host][:num_devices])
    return _shard_batch_axis(devices)


def check_divisible(name: str, shape: tuple[int, ...], sharding: NamedSharding) -> None:
    """Refuse an array with an axis that does not divide evenly over its devices."""
    if len(sharding.spec) > len(shape):
        raise WxError(f"`sharding` has {len(sharding.spec)} axes, but {name} has {len(shape)}.")
    axes = _POINT_AXES if len(shape) == len(_POINT_AXES) else _AXES
    for axis, size, mesh_axes in zip(axes, shape, sharding.spec, strict=False):
        if isinstance(mesh_axes, str):
            mesh_axes = (mesh_axes,)
        device_count = prod(sharding.mesh.shape[mesh_axis] for mesh_axis in mesh_axes or ())
        if size % device_count:
            keyword = _KEYWORD_FOR_LENGTH.get(axis, "that length")
            raise WxError(
                f"The {axis} axis of {name} has length {size}, which does not divide over "
                f"{device_count} devices. Change {keyword}, `num_devices` or `sharding`."
            )


def _check_sharding(sharding: Any, backend: str | None, num_devices: int | None) -> None:
    """Refuse a sharding that the other two keywords contradict."""
    if not isinstance(sharding, NamedSharding):
        raise WxError(f"`sharding` must be a NamedSharding, not a {type(sharding).__name__}.")
    local_devices = set(sharding.addressable_devices)
    agrees = num_devices in (None, len(local_devices))
    if agrees and backend is not None:
        agrees = local_devices <= set(_backend_devices(backend))
    if not agrees:
        raise WxError("`sharding` names its own devices. Drop `backend` and `num_devices`.")


def _shard_batch_axis(devices: Sequence[Any]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), ("batch",)), PartitionSpec("batch"))


def _backend_devices(backend: str | None) -> list[Any]:
    try:
        return jax.devices(backend)
    except RuntimeError as error:
        raise WxError(
            f"JAX has no backend {backend!r} here. Leave `backend` out to use "
            f'{jax.default_backend()!r}, choose "numpy", or install JAX for that hardware.'
        ) from error
