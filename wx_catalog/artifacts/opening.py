"""`open_dataset`: from a catalog, a name and perhaps a version or a run, to a `Dataset`."""

import os
from pathlib import Path

from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.artifacts.folder import DatasetFolder, StrPath
from wx_catalog.artifacts.pins import pinned_version
from wx_catalog.artifacts.remote_folder import open_folder
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.places import CONFIG_NAME, CatalogPlaces, place_from
from wx_catalog.settings.yaml_file import load_document
from wx_catalog.storage.atomic import access_advice
from wx_catalog.storage.url import is_url


def open_dataset(
    catalog: str | os.PathLike[str],
    name: str | None = None,
    version: str | None = None,
    *,
    run: str | None = None,
    output: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | None = None,
    cache_limit: int | str | None = None,
) -> Dataset:
    """Open one version of a dataset that `wx build` made. It needs only the catalog.

    Args:
        catalog: The catalog's folder, or its URL in object storage or on the web. Or a wx.yaml or
            its folder, whose `output`, `cache` and `cache_limit` then are the defaults.
        name: The dataset's name in wx.yaml. A wx.yaml with only one dataset needs none.
        version: A tag, or the first characters of a version. By default the latest good one.
        run: A name for a training run. The first call pins the version to that name and later
            calls reopen it, so that a requeued job sees the same data.
        output: A folder for what wx writes, such as that pin, if the catalog is read-only.
        cache: A folder on a local disk that keeps what is fetched from a remote catalog.
        cache_limit: The most that the cache may hold, in bytes or as text such as "500GB".

    Raises:
        WxError: If the dataset or the version is not there or is damaged, or if the pin cannot be
            written.
    """
    try:
        config = _config_at(catalog)
        if config is not None:
            folder = _folder_in_project(config, name, output, cache, cache_limit)
        elif name is None:
            raise WxError('Name the dataset too, as in `open_dataset("catalog", "era5")`.')
        else:
            folder = open_folder(catalog, name, output, cache=cache, cache_limit=cache_limit)
            _check_is_catalog(folder.catalog)
        if run is None:
            return Dataset(folder, folder.resolve(version))
        return Dataset(folder, pinned_version(folder, run, version))
    except OSError as error:
        place = error.filename or f"Dataset {name!r}"
        advice = access_advice(error) or "Check the path and the disk."
        raise WxError(f"{place}: cannot be opened ({error.strerror}). {advice}") from error


def _config_at(place: StrPath) -> Path | None:
    """The wx.yaml that a path names or holds. None if it names a catalog, or anything else."""
    if is_url(place):
        return None
    path = Path(place).expanduser().absolute()
    if path.suffix in (".yaml", ".yml") and not path.is_dir():
        return path
    is_catalog = any(path.glob("datasets/*/dataset"))
    return path / CONFIG_NAME if (path / CONFIG_NAME).is_file() and not is_catalog else None


def _folder_in_project(
    config: Path,
    name: str | None,
    output: StrPath | None,
    cache: StrPath | None,
    cache_limit: int | str | None,
) -> DatasetFolder:
    """A dataset's folder in the catalog that a wx.yaml names. The arguments overrule the file."""
    places = load_document(config, CatalogPlaces)
    if name is None:
        if len(places.datasets) != 1:
            raise WxError(f"{config}: name one of its datasets: {listing(places.datasets)}.")
        (name,) = places.datasets
    if output is None and places.output is not None:
        output = place_from(config.parent, places.output)
    if cache is None and places.cache is not None:
        cache = place_from(config.parent, places.cache)
    if cache_limit is None:
        cache_limit = places.cache_limit
    catalog = place_from(config.parent, places.catalog)
    return open_folder(catalog, name, output, cache=cache, cache_limit=cache_limit)


def _check_is_catalog(path: Path) -> None:
    """Refuse the paths that are mistaken for a catalog, for which building is no cure."""
    if (path / "datasets").is_dir():
        return
    if path.is_file():
        raise WxError(f"{path}: is a file. Pass a wx.yaml, or the folder that its `catalog` names.")
    for catalog in (path / "catalog", *path.parents):
        is_near = catalog == path / "catalog" or path.is_relative_to(catalog / "datasets")
        if is_near and any(catalog.glob("datasets/*/latest.json")):
            raise WxError(f"{path}: is not a catalog. Pass {catalog}, which is one.")
