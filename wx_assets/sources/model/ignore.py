"""The names of files and folders that lie among data files and are not data.

Every other file counts, so that one in an unknown format is refused and not overlooked.
"""

import os
import re

_UNFINISHED_SUFFIXES = {
    *(".part", ".partial", ".crdownload", ".download", ".tmp", ".bak", ".lock", ".aria2")
}
_NON_DATA_SUFFIXES = {
    *(".idx", ".index", ".md", ".txt", ".rst", ".pdf", ".html", ".xml", ".csv", ".log", ".out"),
    *(".err", ".json", ".yaml", ".yml", ".toml", ".ini", ".lst", ".md5", ".sha256", ".npy"),
    *(".npz", ".py", ".pyc", ".ipynb", ".sh", ".png", ".jpg", ".db", ".ctl"),
}
_NON_DATA_PREFIXES = ("README", "LICEN", "MAKEFILE", "MD5SUM", "SHA256SUM")
_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "__pycache__")
_DATA_SUFFIX = re.compile(
    r"\.(nc[34]?|cdf|netcdf|h5|hdf5?|he5|gri?b[12]?|gb2)(\.(gz|bz2|zip|tar))?$", re.IGNORECASE
)


def has_data_suffix(name: str) -> bool:
    """Whether a name ends as those of NetCDF, HDF5 or GRIB files do, compressed or not."""
    return bool(_DATA_SUFFIX.search(name))


def finished_name(name: str) -> str | None:
    """The name of the file of which this is an unfinished or spare copy, if it is one."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    if suffix.lower() in _UNFINISHED_SUFFIXES - {".lock"}:
        return stem
    return name.removesuffix("~") if name.endswith("~") else None


def is_hidden(name: str) -> bool:
    """Whether a file or folder is hidden, or belongs to the system or a tool."""
    return name.startswith(".") or name.rstrip("/") in _SYSTEM_FOLDERS


def is_ignored(name: str, *, any_format: bool = False) -> bool:
    """Whether a file's name shows that it is no data, or is not yet whole.

    With `any_format`, as for a user's own reader, a suffix such as `.npy` may be data.
    """
    if is_hidden(name) or name.endswith("~"):
        return True
    if name.upper().startswith(_NON_DATA_PREFIXES) and not has_data_suffix(name):
        return True
    _, suffix = os.path.splitext(name.lower())  # noqa: PTH122 - Quicker, for many files.
    if suffix in _UNFINISHED_SUFFIXES:
        return True
    return suffix in _NON_DATA_SUFFIXES and not any_format
