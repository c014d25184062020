"""A run's hold on the dataset version that it started with."""

from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import read_document
from wx_catalog.artifacts.provenance import creation_details
from wx_catalog.errors import WxError, suggestion
from wx_catalog.storage.atomic import write_json
from wx_catalog.storage.locks import locked

PIN = "pin.json"


def pinned_version(folder: DatasetFolder, run: str, version: str | None) -> str:
    """The version that `run` is pinned to. A new run is pinned to `version`, or the latest."""
    path = folder.run(run) / PIN
    if not path.exists():
        folder.resolve(version)  # A mistake should fail before any folder is made.
        with locked(folder.results.lock("pins")):  # `gc` holds it while it removes versions.
            if not path.exists():
                chosen = folder.resolve(version)
                record = folder.newest_record(chosen)
                write_json(path, {**creation_details(Path()), "version": chosen, "record": record})
    pin = read_document(path)
    if version is not None and folder.resolve(version) != pin["version"]:
        raise WxError(
            f"Run {run!r} is pinned to version {pin['version']} of {folder.name!r}, not {version}. "
            "Leave the version out to carry on, or choose a new run name."
        )
    return pin["version"]


def pins(folder: DatasetFolder) -> dict[str, dict[str, Any]]:
    """Each run's `version` and provenance `record`."""
    paths = sorted(folder.results.path.glob(f"runs/*/{PIN}"))
    return {path.parent.name: read_document(path) for path in paths}


def pin_of(folder: DatasetFolder, run: str) -> dict[str, Any]:
    if not (path := folder.run(run) / PIN).exists():
        raise WxError(f"{folder.name} has no run {run!r}. {suggestion(run, pins(folder))}")
    return read_document(path)
