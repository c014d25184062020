"""The `region` setting."""

from wx_catalog.settings.base import Settings


class Region(Settings):
    lat: tuple[float, float] | None = None
    lon: tuple[float, float] | None = None
