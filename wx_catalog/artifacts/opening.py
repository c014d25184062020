"""`open_dataset`: from a catalog, a name and perhaps a version or a run, to a `Dataset`."""

import os
from pathlib import Path

from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.artifacts.pins import pinned_version
from wx_catalog.artifacts.remote_folder import open_folder
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import access_advice


def open_dataset(
    catalog: str | os.PathLike[str],
    name: str,
    version: str | None = None,
    *,
    run: str | None = None,
    output: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Open one version of a dataset that `wx build` made. It needs only the catalog.

    Args:
        catalog: The catalog's folder, or its URL in object storage or on the web.
        name: The dataset's name in wx.yaml.
        version: A tag, or the first characters of a version. By default the latest good one.
        run: A name for a training run. The first call pins the version to that name and later
            calls reopen it, so that a requeued job sees the same data.
        output: A folder for what wx writes, such as that pin, if the catalog is read-only.

    Raises:
        WxError: If the dataset or the version is not there or is damaged, or if the pin cannot be
            written.
    """
    try:
        folder = open_folder(catalog, name, output)
        _check_is_catalog(folder.catalog)
        if run is None:
            return Dataset(folder, folder.resolve(version))
        return Dataset(folder, pinned_version(folder, run, version))
    except OSError as error:
        place = error.filename or f"Dataset {name!r}"
        advice = access_advice(error) or "Check the path and the disk."
        raise WxError(f"{place}: cannot be opened ({error.strerror}). {advice}") from error


def _check_is_catalog(path: Path) -> None:
    """Refuse the paths that are mistaken for a catalog, for which building is no cure."""
    if (path / "datasets").is_dir():
        return
    if path.is_file():
        raise WxError(f"{path}: is a file. Pass the folder that `catalog` in wx.yaml names.")
    for catalog in (path / "catalog", *path.parents):
        is_near = catalog == path / "catalog" or path.is_relative_to(catalog / "datasets")
        if is_near and any(catalog.glob("datasets/*/latest.json")):
            raise WxError(f"{path}: is not a catalog. Pass {catalog}, which is one.")
