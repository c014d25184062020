"""Pins, which keep a training run on the dataset version that it started with.

A pin is the file `runs/NAME/pin.json`. It names a `version` and the provenance `record` of the
build that made it. Later builds do not move it, and `wx gc` keeps every pinned version.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import read_document
from wx_catalog.artifacts.provenance import creation_details
from wx_catalog.errors import WxError, suggestion
from wx_catalog.storage.atomic import explaining_write_faults, write_json
from wx_catalog.storage.locks import locked

PIN = "pin.json"


def pinned_version(folder: DatasetFolder, run: str, version: str | None) -> str:
    """Return the version that `run` is pinned to, after pinning it if it is new.

    A new run is pinned to `version`, or to the latest. An existing run refuses any but its own.
    """
    path = folder.run(run) / PIN
    if not path.exists():
        _write_pin(folder, path, version)
    pin = read_document(path)
    if version is not None and folder.resolve(version) != pin["version"]:
        raise WxError(
            f"Run {run!r} is pinned to version {pin['version']} of {folder.name!r}, not {version}. "
            "Leave the version out to carry on, or choose a new run name."
        )
    return pin["version"]


def pins(folder: DatasetFolder) -> dict[str, dict[str, Any]]:
    """Read the pin of every run of a dataset, by the run's name."""
    paths = sorted(folder.results.path.glob(f"runs/*/{PIN}"))
    return {path.parent.name: read_document(path) for path in paths}


def pin_of(folder: DatasetFolder, run: str) -> dict[str, Any]:
    """Read the pin of a run that must already exist."""
    path = folder.run(run) / PIN
    if not path.exists():
        raise WxError(f"{folder.name} has no run {run!r}. {suggestion(run, pins(folder))}")
    return read_document(path)


def _write_pin(folder: DatasetFolder, path: Path, version: str | None) -> None:
    folder.resolve(version)  # A mistake should fail before any folder is made.
    with locked(folder.results.lock("pins")):  # `gc` holds it while it removes versions.
        if path.exists():  # Another process was first.
            return
        resolved = folder.resolve(version)
        record = folder.newest_record(resolved)
        pin = {**creation_details(Path()), "version": resolved, "record": record}
        try:
            with explaining_write_faults(path):
                write_json(path, pin)
        finally:
            with suppress(OSError):  # A folder that stayed empty would pass for a run.
                path.parent.rmdir()
