"""Choosing the `reader`: the route from a shard to a device."""

from importlib.util import find_spec

from wx_training.errors import WxError

_EXTRAS = {"pinned": ("cupyx", "gpu"), "gpudirect": ("kvikio", "gpudirect")}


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
        extra = _EXTRAS[asked][1]
        raise WxError(
            f"`reader={asked!r}` needs wx's extra {extra!r}. "
            f"In a clone of wx, run `pip install '.[{extra}]'`."
        )
    raise WxError(
        f"`reader={asked!r}` does not run on the backend {platform!r}. "
        f"Choose from: {', '.join(usable)}."
    )


def _installed(route: str) -> bool:
    return find_spec(_EXTRAS[route][0]) is not None
