"""Choosing where batches go, and the `reader` that brings values there from the store.

"fused" reads and normalizes in one pass on the host. The others send values as they are stored,
and normalize them on the device: "staged" from ordinary memory, "pinned" from pinned memory, and
"gpudirect" straight from the disk.
"""

from importlib.metadata import version
from importlib.util import find_spec

from wx_catalog.errors import WxError, missing_extra
from wx_training.stream.devices.placement import OnHost, Placement
from wx_training.stream.sampling.settings import DeliverySettings

_EXTRA_FOR_READER = {"pinned": "gpu", "gpudirect": "gpudirect"}


def choose_placement(delivery: DeliverySettings) -> Placement:
    """NumPy arrays or JAX's devices, as the settings ask. Only the second imports JAX."""
    if delivery.backend == "numpy":
        if delivery.sharding is not None or delivery.num_devices is not None:
            raise WxError('`backend="numpy"` uses no devices. Drop `sharding` and `num_devices`.')
        if delivery.cache is not None:
            raise WxError('`cache="device"` needs JAX\'s devices. Drop it, or `backend="numpy"`.')
        return OnHost(delivery.rank, delivery.world_size)
    if delivery.rank != 0 or delivery.world_size != 1:
        raise WxError(
            '`rank` and `world_size` need `backend="numpy"`. With JAX, call '
            "`jax.distributed.initialize()`, and each host reads its own part."
        )
    from wx_training.stream.devices.jax_devices import OnDevices, choose_sharding

    return OnDevices(choose_sharding(delivery.backend, delivery.num_devices, delivery.sharding))


def usable_readers(platform: str) -> list[str]:
    """The readers that can run on this platform with what is installed, the default first."""
    if platform == "numpy":
        return ["fused"]
    if platform == "cpu":
        return ["fused", "staged"]
    readers = ["staged"]
    if platform == "gpu" and find_spec("cupyx") is not None:
        readers.insert(0 if _jax_uses_pinned_memory() else 1, "pinned")
    if platform == "gpu" and find_spec("kvikio") is not None:
        readers.append("gpudirect")
    readers.append("fused")
    return readers


def _jax_uses_pinned_memory() -> bool:
    """Before 0.11, JAX copies memory that others have pinned once more, on a single thread."""
    major, minor = version("jaxlib").split(".")[:2]
    return (int(major), int(minor)) >= (0, 11)


def choose_reader(asked: str | None, platform: str) -> str:
    """The reader that was asked for, or else the default. One that cannot run is refused."""
    usable = usable_readers(platform)
    if asked is None:
        return usable[0]
    if asked in usable:
        return asked
    if asked in _EXTRA_FOR_READER and platform == "gpu":
        raise missing_extra(f"`reader={asked!r}`", _EXTRA_FOR_READER[asked])
    raise WxError(
        f"`reader={asked!r}` does not run on the backend {platform!r}. "
        f"Choose from: {', '.join(usable)}."
    )
