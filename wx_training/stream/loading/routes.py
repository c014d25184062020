"""Choosing where batches go, and the `reader`: their route there from a shard."""

from importlib.util import find_spec

from wx_catalog.errors import WxError, missing_extra
from wx_training.stream.devices.placement import OnHost, Placement
from wx_training.stream.sampling.settings import DeliverySettings

_EXTRAS = {"pinned": ("cupyx", "gpu"), "gpudirect": ("kvikio", "gpudirect")}


def choose_placement(delivery: DeliverySettings) -> Placement:
    if delivery.backend == "numpy":
        if delivery.sharding is not None or delivery.num_devices is not None:
            raise WxError('`backend="numpy"` uses no devices. Drop `sharding` and `num_devices`.')
        return OnHost(delivery.rank, delivery.world_size)
    if (delivery.rank, delivery.world_size) != (0, 1):
        raise WxError(
            '`rank` and `world_size` need `backend="numpy"`. With JAX, call '
            "`jax.distributed.initialize()`, and each host reads its own part."
        )
    from wx_training.stream.devices.jax_devices import OnDevices, choose_sharding

    return OnDevices(choose_sharding(delivery.backend, delivery.num_devices, delivery.sharding))


def usable_routes(platform: str) -> list[str]:
    """Those that can run here, the default first."""
    if platform == "numpy":
        return ["fused"]
    if platform == "cpu":
        return ["fused", "staged"]
    pinned, direct = ([route] * (platform == "gpu" and _installed(route)) for route in _EXTRAS)
    return [*pinned, "staged", *direct, "fused"]


def choose_route(asked: str | None, platform: str) -> str:
    usable = usable_routes(platform)
    if asked is None or asked in usable:
        return asked or usable[0]
    if asked in _EXTRAS and platform == "gpu":
        raise missing_extra(f"`reader={asked!r}`", _EXTRAS[asked][1])
    raise WxError(
        f"`reader={asked!r}` does not run on the backend {platform!r}. "
        f"Choose from: {', '.join(usable)}."
    )


def _installed(route: str) -> bool:
    return find_spec(_EXTRAS[route][0]) is not None
