"""Telling the user when an upgrade of wx changes a dataset, because an earlier release misread it.

Readers list the causes as `Correction`s, and a version's provenance record keeps them.
"""

from collections.abc import Sequence
from typing import Any

from wx_assets.pipeline.inputs import is_built_by_this_release
from wx_assets.sources.model.protocol import Correction
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.errors import listing


def causes_of(corrections: Sequence[Correction]) -> list[str]:
    """The distinct causes, as a provenance record keeps them."""
    return sorted({correction.cause for correction in corrections})


def describe_corrections(
    folder: DatasetFolder, record: dict[str, Any], corrections: Sequence[Correction]
) -> str | None:
    """Say in one line which files of the version in `record` were misread, if any were."""
    if is_built_by_this_release(folder):
        return None
    used_files = {origin["file"] for origin in record["frames"]} | set(record["static_files"])
    files_by_cause: dict[str, list[str]] = {}
    for file, cause in corrections:
        if file in used_files and cause not in record.get("corrections", ()):
            files_by_cause.setdefault(cause, []).append(file)
    if not files_by_cause:
        return None
    parts = [f"{listing(files, 2)}: {cause}" for cause, files in files_by_cause.items()]
    return "; ".join(parts)
