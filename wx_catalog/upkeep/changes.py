"""Comparing the source files or the settings of two builds, as `wx status`, `log` and `diff` do."""

from typing import Any

# Each source file's size, hash and way of being read, by its label, as the artifact
# `file_fingerprints` lists them.
Files = dict[str, dict[str, Any]]


def file_changes(old: Files, new: Files) -> dict[str, list[Any]]:
    """The labels of the files that were "added", "removed", "changed" and "renamed".

    A file counts as renamed if a new label has the hash of one that is gone. It is then listed as
    [old label, new label], and as neither added nor removed.
    """
    gone_by_hash = {file["hash"]: label for label, file in old.items() if label not in new}
    renamed = []
    renamed_labels = set()
    for label, file in new.items():
        if label not in old and file["hash"] in gone_by_hash:
            old_label = gone_by_hash.pop(file["hash"])
            renamed.append([old_label, label])
            renamed_labels.update([old_label, label])
    return {
        "added": sorted(new.keys() - old.keys() - renamed_labels),
        "removed": sorted(old.keys() - new.keys() - renamed_labels),
        "changed": sorted(label for label in old.keys() & new.keys() if old[label] != new[label]),
        "renamed": renamed,
    }


def setting_changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, list[Any]]:
    """[old value, new value] for each key that differs. None stands for a key that is not set."""
    changes = {}
    for key in old | new:
        if old.get(key) != new.get(key):
            changes[key] = [old.get(key), new.get(key)]
    return changes


def describe_changes(files: dict[str, list[Any]], settings: dict[str, list[Any]]) -> list[str]:
    """Phrases such as "2 files added", for the results of `file_changes` and `setting_changes`."""
    phrases = []
    for change, labels in files.items():
        if labels:
            noun = "file" if len(labels) == 1 else "files"
            phrases.append(f"{len(labels)} {noun} {change}")
    return phrases + [f"`{key}` changed" for key in settings]
