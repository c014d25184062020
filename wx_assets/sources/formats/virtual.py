"""The other files in which an HDF5 array keeps its values."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.found import DAMAGE
from wx_catalog.errors import WxError

FIELDS = "fields"


def linked_files(path: Path, options: ReadOptions) -> list[Path]:
    """Nothing for a file that is no HDF5, or is damaged: reading it will say so."""
    with suppress(*DAMAGE), h5py.File(path, locking=False) as file:
        name = options.h5_path or FIELDS
        if file.get(name, getlink=True) is not None:
            return sorted({place for each in {name, *file} for place, _ in _links(file, each)})
    return []


def check_links(file: Any, name: str, *, is_local: bool) -> None:
    """HDF5 gives the fill value, and no error, for a part that it cannot find."""
    for place, inner in _links(file, name):
        if not is_local:
            raise WxError(
                f"keeps {name!r} in other files. Point `source` at those, or download all."
            )
        with h5py.File(place, locking=False) as other:
            if inner not in other or any(_links(other, inner)):
                raise WxError(f"keeps values in {place}, which does not hold {inner!r} itself.")
    if getattr(file.get(name), "external", None):
        raise WxError(f"keeps {name!r} in raw files. Rewrite it with `h5repack -l CONTI`.")


def _links(file: Any, name: str) -> Iterator[tuple[Path, str]]:
    home = Path(str(file.filename)).absolute().parent
    if isinstance(link := file.get(name, getlink=True), h5py.ExternalLink):
        yield _where(link.filename, home), link.path
    elif getattr(array := file.get(name), "is_virtual", False):
        for part in array.virtual_sources():
            if part.file_name != ".":
                yield _where(part.file_name, home), part.dset_name


def _where(name: str, home: Path) -> Path:
    """In the order in which HDF5 looks, except that the working folder does not count."""
    given = Path(name)
    moved = given.is_absolute() and not given.exists() and (home / given.name).exists()
    return home / (given.name if moved else given)
