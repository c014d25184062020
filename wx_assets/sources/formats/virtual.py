"""HDF5 arrays that keep their values in other files: virtual datasets and external links.

Makani joins its years this way. The other files must be fingerprinted too, so that a change in one
of them is noticed.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.found import DAMAGE_ERRORS
from wx_assets.sources.model.limits import check_count
from wx_catalog.errors import WxError

FIELDS = "fields"  # The array of a yearly file, unless `h5_path` names another.
_MAX_FIELDS = 1 << 28  # Time steps times channels.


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


def unmapped_fields(array: Any) -> NDArray[np.bool_]:
    """For each (time, channel) of a virtual `h5py.Dataset`, whether no file gives its values."""
    check_count("fields", array.shape[:2], _MAX_FIELDS)
    is_unmapped = np.ones(array.shape[:2], bool)
    for part in array.virtual_sources():
        space = part.vspace
        if space.get_select_type() == h5py.h5s.SEL_HYPERSLABS and space.is_regular_hyperslab():
            starts, strides, counts, blocks = space.get_regular_hyperslab()
            mapped = []
            for axis, length in enumerate(array.shape[:2]):
                offsets = np.arange(length) - starts[axis]
                numbers, within = np.divmod(offsets, strides[axis])
                if counts[axis] == 1:
                    numbers, within = np.zeros_like(offsets), offsets
                mapped.append((offsets >= 0) & (numbers < counts[axis]) & (within < blocks[axis]))
            is_unmapped[np.ix_(*mapped)] = False
        elif space.get_select_npoints():
            first, last = space.get_select_bounds()
            is_unmapped[first[0] : last[0] + 1, first[1] : last[1] + 1] = False
    return is_unmapped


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
