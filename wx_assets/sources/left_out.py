"""Noticing the files that a search passes over though they look like data, to warn of them."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from wx_assets.sources.model.ignore import finished_name, has_data_suffix, is_hidden, is_ignored
from wx_catalog.errors import WxError, listing
from wx_catalog.storage.location import Location

_SIGNATURE = re.compile(rb"CDF[\x01\x02\x05]|\x89HDF\r\n|GRIB...[\x01\x02]", re.DOTALL)
_SIGNATURE_BYTES = 8
_NUMBER_RANGE = re.compile(r"\[(\d{2,}-\d+|\d-\d{2,})\]")
_RSYNC_TEMPORARY = re.compile(r"\.(.+)\.\w{6}")


class LeftOut(NamedTuple):
    """A file or a folder that gives a dataset nothing, unless another source takes it."""

    name: str  # Its whole path or address.
    cause: str  # With the next step. It follows "left out, because".


def skipped_data(folder: Location, name: str, siblings: Collection[str]) -> Iterator[LeftOut]:
    """The file of an ignored name, if it may be data that the folder has in no other file.

    Raises WxError if it shows that the file beside it has holes.
    """
    finished = finished_name(name)
    if finished and name.endswith(".aria2") and finished in siblings and not is_ignored(finished):
        raise WxError(
            f"{folder / name} shows that aria2 has not finished {finished}. Finish the download, "
            "or remove both files"
        )
    temporary = _RSYNC_TEMPORARY.fullmatch(name)
    if temporary and has_data_suffix(temporary[1]):
        finished = temporary[1]
    if finished is not None:
        if finished not in siblings and not is_ignored(finished):
            cause = "the name is that of an unfinished or spare copy. Finish, rename or remove it"
            yield LeftOut(str(folder / name), cause)
    elif is_hidden(name):
        if has_data_suffix(name) and not name.startswith("._"):  # That is macOS's metadata.
            yield LeftOut(str(folder / name), "the name starts with a dot. Rename or remove it")
    elif not name.endswith(".idx") and _starts_as_data(folder / name):
        cause = "the name is not that of a data file, though the content is. Rename or remove it"
        yield LeftOut(str(folder / name), cause)


def near_misses(folder: Location, names: Iterable[str], pattern: str) -> Iterator[LeftOut]:
    """The data files that a pattern misses only by their case, or by a longer suffix."""
    if "." not in pattern:
        return
    nearly = re.compile(fnmatch.translate(f"{pattern}*"), re.IGNORECASE)
    for name in filter(nearly.match, names):
        if has_data_suffix(name) and not is_hidden(name) and not fnmatch.fnmatchcase(name, pattern):
            cause = f"the pattern {pattern} does not quite match. Widen it, or move the file away"
            yield LeftOut(str(folder / name), cause)


def pattern_pitfall(pattern: str) -> str | None:
    """Why a pattern matches less than it seems to, with the next step, if it does."""
    if _NUMBER_RANGE.search(pattern):
        return "brackets match one character, not a range of numbers. Choose years with `period`"
    if re.search(r"[^/]\*\*|\*\*[^/]", pattern):
        return "** reaches into folders only if it stands alone, as in data/**/*.nc"
    if re.search(r"\{[^/]*(,|\.\.)[^/]*\}", pattern):
        return "braces are not expanded. List several patterns under `source`"
    return None


def left_out_notes(left_out: Iterable[LeftOut]) -> list[str]:
    """One warning for each cause."""
    names_by_cause: dict[str, set[str]] = {}
    for name, cause in left_out:
        names_by_cause.setdefault(cause, set()).add(name)
    return [
        f"{listing(sorted(names), 3)}: left out, because {cause}."
        for cause, names in names_by_cause.items()
    ]


def _starts_as_data(file: Location) -> bool:
    if file.reads_are_cheap and file.is_file():
        with suppress(OSError, EOFError):
            return bool(_SIGNATURE.match(file.read_range(0, _SIGNATURE_BYTES)))
    return False
