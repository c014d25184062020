"""The keys of wx.yaml that say where datasets are read from, and where results go."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from wx_catalog.storage.url import is_url

CONFIG_NAME = "wx.yaml"


class CatalogPlaces(BaseModel):
    """What a reader of datasets needs of wx.yaml. It leaves all other keys unchecked."""

    model_config = ConfigDict(extra="allow")

    catalog: str = "catalog"
    output: str | None = None
    cache: str | None = None
    cache_limit: int | str | None = None
    datasets: dict[str, Any]


def place_from(root: Path, written: str) -> str:
    """The absolute form of a path in a wx.yaml that lies in `root`. A URL stays as it is."""
    return written if is_url(written) else str(root / Path(written).expanduser())
