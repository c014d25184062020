"""The files that `wx ui` serves beside Dagster's pages: reports and their like, and no others.

An address has no host, so that it works through any tunnel.
"""

import re
from pathlib import Path

REPORTS = "/reports/"
_PICTURES = "dagster/pictures"
_NAME = r"[A-Za-z0-9][A-Za-z0-9_.+-]*"
# By the start of an address: the folder under `output` that it stands for, and what may follow.
_SERVED = {
    "/pictures/": (_PICTURES, r"[0-9a-f]+\.png"),
    REPORTS: ("datasets", rf"{_NAME}/(runs/{_NAME}/report-|reports/){_NAME}\.html"),
}


def picture_file(output: Path, name: str) -> Path:
    """Where a picture of an asset's page is kept."""
    return output / _PICTURES / f"{name}.png"


def all_pictures(output: Path) -> list[Path]:
    """Every picture that is kept."""
    return list((output / _PICTURES).glob("*.png"))


def file_at(output: Path, address: str) -> Path | None:
    """The file that an address names, if it is one to serve."""
    for start, (folder, pattern) in _SERVED.items():
        if re.fullmatch(start + pattern, address):
            path = output / folder / address.removeprefix(start)
            return path if path.is_file() and not path.is_symlink() else None
    return None


def address_of(output: Path, path: Path) -> str | None:
    """The address of a file, if it is served."""
    for start, (folder, _) in _SERVED.items():
        if path.is_relative_to(output / folder):
            address = start + path.relative_to(output / folder).as_posix()
            return address if file_at(output, address) else None
    return None


def is_ours(address: str) -> bool:
    """Whether an address is for wx to answer, and not for Dagster."""
    return f"{address}/".startswith(tuple(_SERVED))


def all_reports(output: Path) -> list[Path]:
    """Every report of the project, newest first."""
    found = [*output.glob("datasets/*/runs/*/*.html"), *output.glob("datasets/*/reports/*.html")]
    reports = [path for path in found if address_of(output, path)]
    return sorted(reports, key=lambda path: path.stat().st_mtime, reverse=True)
