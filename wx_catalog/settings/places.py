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


def check_places(catalog: str, output: str | None, cache: str | None, cache_limit: object) -> None:
    """Raise ValueError if these settings of a project that trains do not go together."""
    if is_url(catalog) and output is None:
        raise ValueError(
            "a remote `catalog` is only read. Set `output` to a folder for runs, or build in a "
            "folder and copy that with `wx push`"
        )
    if cache is not None and not is_url(catalog):
        raise ValueError("`cache` is for a remote `catalog`. Remove it")
    if cache_limit is not None and cache is None:
        raise ValueError("`cache_limit` needs `cache`, the folder to keep the shards in")
