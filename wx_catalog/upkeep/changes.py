"""How two sets of files, or of settings, differ."""

from typing import Any

Files = dict[str, dict[str, Any]]  # As in the identity of `file_fingerprints`.


def file_changes(old: Files, new: Files) -> dict[str, list[Any]]:
    gone = {old[label]["hash"]: label for label in old if label not in new}
    renamed = [
        [gone.pop(file["hash"]), label]
        for label, file in new.items()
        if label not in old and file["hash"] in gone
    ]
    moved = {label for pair in renamed for label in pair}
    return {
        "added": sorted(new.keys() - old.keys() - moved),
        "removed": sorted(old.keys() - new.keys() - moved),
        "changed": sorted(label for label in old.keys() & new.keys() if old[label] != new[label]),
        "renamed": renamed,
    }


def setting_changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, list[Any]]:
    """Both values of each key that differs. None is the default."""
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def summary(files: dict[str, list[Any]], settings: dict[str, list[Any]]) -> list[str]:
    counts = ((how, len(labels)) for how, labels in files.items() if labels)
    return [
        *(f"{count} file{'s' * (count > 1)} {how}" for how, count in counts),
        *(f"`{key}` changed" for key in settings),
    ]
