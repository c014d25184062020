"""From the `source:` setting to a list of files."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from wx_assets.config.schema import ReadOptions, SourceConfig
from wx_assets.sources.sidecar import find_sidecar, read_sidecar
from wx_training.errors import WxError

_HDF5_SUFFIXES = {".h5", ".hdf5", ".hdf"}
# Every other file counts as data, so that one in an unknown format is refused and not overlooked.
_LITTER_SUFFIXES = {
    *(".part", ".partial", ".crdownload", ".download", ".tmp", ".bak", ".lock", ".idx"),
    *(".md", ".txt", ".rst", ".pdf", ".html", ".xml", ".csv", ".log", ".out", ".err"),
    *(".json", ".yaml", ".yml", ".toml", ".ini", ".lst", ".md5", ".sha256", ".npy", ".npz"),
    *(".py", ".pyc", ".ipynb", ".sh", ".png", ".jpg", ".db"),
}
_LITTER_NAMES = ("README", "LICEN", "MAKEFILE", "MD5SUM", "SHA256SUM")


@dataclass(frozen=True)
class FoundFile:
    path: Path
    label: str  # The path as the user would write it in wx.yaml.
    options: ReadOptions


def find_files(sources: Sequence[SourceConfig], root: Path, own: set[Path]) -> list[FoundFile]:
    """`own` are the folders that wx writes to, which may lie inside a source."""
    found: dict[str, FoundFile] = {}
    for source in sources:
        given = source.options
        with_sidecar = cache(partial(_with_sidecar, given))
        paths = list(_expand(source.path, root, own))
        if not paths:
            raise WxError(
                f"{root / source.path}: no data files are there. "
                "Check `source` in wx.yaml, and that the disk is mounted."
            )
        for path in paths:
            is_hdf5 = path.suffix.lower() in _HDF5_SUFFIXES
            options = with_sidecar(str(path.parent)) if is_hdf5 else given
            label = str(path).removeprefix(f"{root}/")
            first = found.setdefault(label, FoundFile(path, label, options)).options
            if first is not options and first != options:
                raise WxError(f"{label}: is in two sources with different options. Keep one.")
    return [found[label] for label in sorted(found)]


def _with_sidecar(given: ReadOptions, folder: str) -> ReadOptions:
    sidecar = find_sidecar(Path(folder))
    if sidecar is None:
        return given
    return read_sidecar(sidecar).model_copy(update=given.model_dump(exclude_none=True))


def _expand(pattern: str, root: Path, own: set[Path]) -> Iterator[Path]:
    if "://" in pattern:
        raise WxError(f"{pattern}: wx reads local files only. Copy or mount the source.")
    expanded = Path(pattern).expanduser()
    literal = root / expanded
    if literal.is_file():
        yield literal
        return
    matches = (
        [literal]
        if literal.exists()
        else [root / match for match in glob.glob(str(expanded), root_dir=root, recursive=True)]  # noqa: PTH207
    )
    for match in matches:
        if own.isdisjoint(match.resolve().parents):
            yield from _walk(match, set(own))


def _walk(path: Path, visited: set[Path]) -> Iterator[Path]:
    """Data files at or under `path`, through links, but never into a folder twice."""
    if not path.is_dir():
        if not _is_litter(path):
            yield path
        return
    if (real := path.resolve()) in visited:
        return
    visited.add(real)
    try:
        names = sorted(os.listdir(path))  # noqa: PTH208
    except OSError as error:
        raise WxError(f"{path}: cannot be listed ({error.strerror}). Check its mode.") from error
    if {"zarr.json", ".zgroup", ".zarray"} & set(names):
        raise WxError(f"{path}: is Zarr, which wx does not read. Write it out as NetCDF.")
    for name in names:
        if not name.startswith(".") and name not in ("__MACOSX", "lost+found"):
            yield from _walk(path / name, visited)


def _is_litter(path: Path) -> bool:
    named_so = path.name.upper().startswith(_LITTER_NAMES) or path.name.endswith("~")
    return named_so or path.suffix.lower() in _LITTER_SUFFIXES
