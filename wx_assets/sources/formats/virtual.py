"""HDF5 arrays that keep their values in other files: virtual datasets and external links.

Makani joins its years this way. The other files must be fingerprinted too, so that a change in one
of them is noticed.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.found import DAMAGE_ERRORS
from wx_catalog.errors import WxError

FIELDS = "fields"  # The array of a yearly file, unless `h5_path` names another.


class _LinkTarget(NamedTuple):
    path: Path
    array_name: str


def linked_files(path: Path, options: ReadOptions) -> list[Path]:
    """The other files in which a yearly HDF5 file keeps values.

    There are none for a file that is no HDF5, or is damaged: reading it will say so.
    """
    with suppress(*DAMAGE_ERRORS), h5py.File(path, locking=False) as file:
        fields_name = options.h5_path or FIELDS
        if file.get(fields_name, getlink=True) is not None:
            paths: set[Path] = set()
            for name in {fields_name, *file}:
                paths.update(target.path for target in _link_targets(file, name))
            return sorted(paths)
    return []


def check_links(file: Any, name: str, *, is_local: bool) -> None:
    """Refuse the array `name` of an `h5py.File` unless all that it links to can be read.

    HDF5 gives the fill value, and no error, for a part that it cannot find.
    """
    for path, array_name in _link_targets(file, name):
        if not is_local:
            raise WxError(
                f"keeps {name!r} in other files. Point `source` at those, or download all."
            )
        with h5py.File(path, locking=False) as other:
            if array_name not in other or any(_link_targets(other, array_name)):
                raise WxError(f"keeps values in {path}, which does not hold {array_name!r} itself.")
    if getattr(file.get(name), "external", None):
        raise WxError(f"keeps {name!r} in raw files. Rewrite it with `h5repack -l CONTI`.")


def _link_targets(file: Any, name: str) -> Iterator[_LinkTarget]:
    folder = Path(str(file.filename)).absolute().parent
    link = file.get(name, getlink=True)
    if isinstance(link, h5py.ExternalLink):
        yield _LinkTarget(_locate(link.filename, folder), link.path)
        return
    array = file.get(name)
    if getattr(array, "is_virtual", False):
        for part in array.virtual_sources():
            if part.file_name != ".":  # The dot stands for the same file.
                yield _LinkTarget(_locate(part.file_name, folder), part.dset_name)


def _locate(file_name: str, folder: Path) -> Path:
    """Find a linked file as HDF5 does, except that the working folder does not count."""
    path = Path(file_name)
    if path.is_absolute() and not path.exists() and (folder / path.name).exists():
        return folder / path.name  # The files were moved together.
    return folder / path
