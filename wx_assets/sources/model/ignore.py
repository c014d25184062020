"""What lies among data files and is not data.

Every other file counts, so that one in an unknown format is refused and not overlooked.
"""

from pathlib import PurePosixPath

_UNFINISHED = {".part", ".partial", ".crdownload", ".download", ".tmp", ".bak", ".lock", ".aria2"}
_OTHER = {
    *(".idx", ".index", ".md", ".txt", ".rst", ".pdf", ".html", ".xml", ".csv", ".log", ".out"),
    *(".err", ".json", ".yaml", ".yml", ".toml", ".ini", ".lst", ".md5", ".sha256", ".npy"),
    *(".npz", ".py", ".pyc", ".ipynb", ".sh", ".png", ".jpg", ".db", ".ctl"),
}
_NAMES = ("README", "LICEN", "MAKEFILE", "MD5SUM", "SHA256SUM")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.rstrip("/") in ("__MACOSX", "lost+found", "__pycache__")


def is_ignored(name: str, *, any_format: bool = False) -> bool:
    """With `any_format`, as for a user's own reader, a suffix such as `.npy` may be data."""
    suffix = PurePosixPath(name).suffix.lower()
    named_so = is_hidden(name) or name.upper().startswith(_NAMES) or name.endswith("~")
    return named_so or suffix in _UNFINISHED or (suffix in _OTHER and not any_format)
