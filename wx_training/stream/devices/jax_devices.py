"""Batches as JAX arrays: each device gets its own block, straight from the host."""

from collections.abc import Sequence
from math import prod
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_training.stream.devices.placement import Block, Layout, Placement

_AXES = ("batch", "time", "channel", "lat", "lon")


def choose_sharding(backend: str | None, num_devices: int | None, given: Any) -> NamedSharding:
    """`given`, or else the batch axis over the first `num_devices` devices of every host."""
    if given is not None:
        if not isinstance(given, NamedSharding):
            raise WxError(f"`sharding` must be a NamedSharding, not a {type(given).__name__}.")
        local = list(given.addressable_devices)
        if num_devices not in (None, len(local)) or not (
            backend is None or set(local) <= set(_devices(backend))
        ):
            raise WxError("`sharding` names its own devices. Drop `backend` and `num_devices`.")
        return given
    by_host: dict[int, list[Any]] = {}
    for device in _devices(backend):
        by_host.setdefault(device.process_index, []).append(device)
    fewest = min(by_host.values(), key=len)
    if (num_devices or 0) > len(fewest):
        raise WxError(
            f"`num_devices` is {num_devices}, but this host has {len(fewest)} "
            f"({fewest[0].platform}). Lower it, or on a CPU set JAX_NUM_CPU_DEVICES={num_devices}."
        )
    devices = [device for host in sorted(by_host) for device in by_host[host][:num_devices]]
    return batch_sharding(devices)


def batch_sharding(devices: Sequence[Any]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), ("batch",)), PartitionSpec("batch"))


def _devices(backend: str | None) -> list[Any]:
    try:
        return jax.devices(backend)
    except RuntimeError as error:
        raise WxError(
            f"JAX has no backend {backend!r} here. Leave `backend` out to use "
            f'{jax.default_backend()!r}, choose "numpy", or install JAX for that hardware.'
        ) from error


def check_divisible(name: str, shape: tuple[int, ...], sharding: NamedSharding) -> None:
    if len(sharding.spec) > len(shape):
        raise WxError(f"`sharding` has {len(sharding.spec)} axes, but {name} has {len(shape)}.")
    for axis, size, names in zip(_AXES, shape, sharding.spec, strict=False):
        mesh_axes = (names,) if isinstance(names, str) else names or ()
        if size % (ways := prod(sharding.mesh.shape[each] for each in mesh_axes)):
            keyword = {"batch": "`batch_size`", "lat": "`patch_size`", "lon": "`patch_size`"}
            raise WxError(
                f"The {axis} axis of {name} has length {size}, which does not divide over {ways} "
                f"devices. Change {keyword.get(axis, 'that length')}, `num_devices` or `sharding`."
            )


class DeviceLayout:
    def __init__(self, shape: tuple[int, ...], sharding: NamedSharding) -> None:
        self._shape, self._sharding = shape, sharding
        indices = sharding.addressable_devices_indices_map(shape)
        wanted = {device: self._block(index or ()) for device, index in indices.items()}
        everyone = list(wanted.values())
        # Devices that hold the same block share one read.
        self.blocks = [block for at, block in enumerate(everyone) if block not in everyone[:at]]
        self.holders = [[d for d, own in wanted.items() if own == block] for block in self.blocks]

    def put(self, blocks: Sequence[NDArray[Any]]) -> jax.Array:
        """Waits, because JAX returns before it has read the host's memory."""

        def block_at(index: Any) -> NDArray[Any]:
            return blocks[self.blocks.index(self._block(index)) if len(blocks) > 1 else 0]

        # This takes a third of the time of `device_put`, which shows on small batches.
        array = jax.make_array_from_callback(self._shape, self._sharding, block_at)
        return array.block_until_ready()

    def join(self, shards: Sequence[jax.Array]) -> jax.Array:
        """The array, from a shard that is already on each device."""
        return jax.make_array_from_single_device_arrays(self._shape, self._sharding, list(shards))

    def _block(self, index: Block) -> Block:
        spans = zip(index, self._shape, strict=True)
        return tuple(slice(*span.indices(size)[:2]) for span, size in spans)


class OnDevices:
    def __init__(self, sharding: NamedSharding) -> None:
        self.sharding = sharding
        self.platform: str = sharding.mesh.devices.flat[0].platform

    def rows(self, batch_size: int) -> slice:
        return slice(0, batch_size)

    def layout(self, name: str, shape: tuple[int, ...]) -> Layout:
        spec = list(self.sharding.spec)
        if name == "mask":
            spec = spec[:1]
        elif name == "forcings":  # Its time and channel axes have other lengths.
            spec = [None if axis in (1, 2) else names for axis, names in enumerate(spec)]
        sharding = self.sharding.update(spec=PartitionSpec(*spec))
        check_divisible(name, shape, sharding)
        return DeviceLayout(shape, sharding)

    def single(self) -> Placement:
        return OnDevices(batch_sharding(self.sharding.mesh.local_devices[:1]))
