"""A run's hold on the dataset version that it started with."""

from wx_training.artifacts.files import locked, read_json, write_json
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import FORMAT, check_format
from wx_training.errors import WxError

PIN = "pin.json"


def pinned_version(folder: DatasetFolder, run: str, version: str | None) -> str:
    """The version that `run` is pinned to. A new run is pinned to `version`, or the latest."""
    path = folder.run(run) / PIN
    if not path.exists():
        chosen = folder.resolve(version)
        with locked(folder.lock("pins")):
            if not path.exists():
                record = folder.newest_record(chosen)
                write_json(path, {"format": FORMAT, "version": chosen, "record": record})
    pin = read_json(path)
    check_format(pin, path)
    if version is not None and folder.resolve(version) != pin["version"]:
        raise WxError(
            f"Run {run!r} is pinned to version {pin['version']} of {folder.name!r}, not {version}. "
            "Leave the version out to carry on, or choose a new run name."
        )
    return pin["version"]
