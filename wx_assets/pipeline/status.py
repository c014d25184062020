"""`wx status`: which assets are stale and why, and what a build would read and write.

It writes nothing, and reads as little of the sources as it can.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.assembly.assemble import assemble
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.corrections import describe_corrected_events, describe_corrections
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import (
    files_with_known_hashes,
    is_built_by_this_release,
    side_file_hashes,
)
from wx_assets.pipeline.inventory.fingerprints import SourceFile, identity
from wx_assets.pipeline.inventory.inventory import take_inventory
from wx_assets.pipeline.store.pending_shards import PendingShards
from wx_assets.pipeline.store.zarr_store import find_built_store
from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.artifacts.provenance import RECEIVED, read_record, source_files_of
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.upkeep.changes import Files, describe_changes, file_changes, setting_changes

# The first asset that a setting affects. For any other setting it is the store.
_FIRST_AFFECTED_ASSET = {
    # These two act through the files, which are compared themselves. The record still holds them.
    "source": "dataset",
    "fingerprint": "dataset",
    "splits": "event_index",
    "embargo": "event_index",
    "audit": "event_index",
    "events": "event_index",
    "stats": "normalization_stats",
}


def status(project: LoadedProject, name: str) -> dict[str, Any]:
    """Compare a dataset's files and settings with those of its latest version.

    Returns what `wx status --json` prints. If the sources would stop a build, `problem` says why.
    If the version was built elsewhere and its sources are not here, `sources_checked` is false.
    """
    config = project.dataset(name)
    folder = project.folder(name)
    context = BuildContext.for_inspecting(folder, project.executor(config))
    latest = folder.latest()
    record = read_record(folder, latest["record"]) if latest else None
    if project.is_remote:
        folder.resolve(None)  # Explains, if the catalog lacks the dataset.
    try:
        files = files_with_known_hashes(project, name, config)
    except WxError:
        if record is None or not (project.is_remote or RECEIVED in record):
            raise
        return _status_without_sources(project, folder, record)

    old_files = source_files_of(folder, record) if record else None
    hashes_content = config.fingerprint == "content"
    bytes_to_hash = sum(file.bytes_to_hash for file in files) if hashes_content else 0
    files = _with_hashes(files, old_files or {}, hashes_content=hashes_content)
    changed_files = file_changes(old_files or {}, identity(files)["files"])
    changed_settings = setting_changes(record["settings"], config.data_settings()) if record else {}
    side_files = side_file_hashes(project, name, config)
    if record:
        stale = _stale_assets(folder, record, changed_files, changed_settings, side_files)
        if not stale and not is_built_by_this_release(folder):
            stale = _stale_after_upgrade(project, context, config, files, record)
    else:
        stale = {asset: ["never built"] for asset in DATA_ASSETS}

    result: dict[str, Any] = {
        "version": latest["version"] if latest else None,
        "up_to_date": not stale,
        "stale": stale,
        "files": changed_files,
        "settings": changed_settings,
        "source_bytes_to_read": bytes_to_hash,
        "bytes_to_write": 0,
        "problem": None,
        "sources_checked": True,
    }
    if "zarr_store" in stale and not _is_store_built(project, context, config, files):
        try:
            assembly = assemble(take_inventory(context, files, config), config, project)
        except WxError as error:
            return result | {"problem": str(error)}
        pending = PendingShards(context.cache, assembly, config.encoding)
        result["source_bytes_to_read"] += pending.bytes_to_read
        result["bytes_to_write"] = pending.bytes_to_write
    return result


def _status_without_sources(
    project: LoadedProject, folder: DatasetFolder, record: dict[str, Any]
) -> dict[str, Any]:
    """What can be said of a version that was built elsewhere: its settings, and if it is whole."""
    changed_settings = {}
    if not project.has_only_name_of(folder.name):
        settings = project.dataset(folder.name).data_settings()
        changed_settings = setting_changes(record["settings"], settings)
    no_changes = file_changes({}, {})
    stale = _stale_assets(folder, record, no_changes, changed_settings, side_files={})
    problem = "Its sources are not here. Build it where they are, and pull it again."
    return {
        "version": record["artifacts"]["dataset"],
        "up_to_date": not stale,
        "stale": stale,
        "files": no_changes,
        "settings": changed_settings,
        "source_bytes_to_read": 0,
        "bytes_to_write": 0,
        "problem": problem if stale else None,
        "sources_checked": False,
    }


def _is_store_built(
    project: LoadedProject, context: BuildContext, config: DatasetConfig, files: list[SourceFile]
) -> bool:
    """Whether some earlier build, if not the latest, made the store for these very inputs."""
    fingerprints_version = digest(identity(files))
    return bool(find_built_store(context.cache, project, config, fingerprints_version))


def _with_hashes(
    files: list[SourceFile], old_files: Files, *, hashes_content: bool
) -> list[SourceFile]:
    """The files, each with its hash or with a stand-in that equals no hash.

    A file is read only if its size shows that it may be an old one, touched or renamed.
    """
    labels = {file.label for file in files}
    sizes_gone = {file["size"] for label, file in old_files.items() if label not in labels}
    hashed_files = []
    for file in files:
        if file.label in old_files:
            may_be_old = file.size == old_files[file.label]["size"]
        else:
            may_be_old = file.size in sizes_gone
        content_hash = file.hash
        if not content_hash and (file.content.is_tagged or (hashes_content and may_be_old)):
            with suppress(WxError):
                content_hash = file.content_hash(lambda _: None)
        hashed_files.append(replace(file, hash=content_hash or f"unread {file.label}"))
    return hashed_files


def _stale_assets(
    folder: DatasetFolder,
    record: dict[str, Any],
    changed_files: dict[str, list[Any]],
    changed_settings: dict[str, list[Any]],
    side_files: dict[str, Any],
) -> dict[str, list[str]]:
    """For each asset that a build would look at again, the reasons."""
    reasons: dict[str, list[str]] = {asset: [] for asset in DATA_ASSETS}
    reasons["file_fingerprints"] += describe_changes(changed_files, {})
    for key, values in changed_settings.items():
        reasons[_FIRST_AFFECTED_ASSET.get(key, "zarr_store")] += describe_changes({}, {key: values})
    for key, hashes in side_files.items():
        if key not in changed_settings and hashes != record["side_files"].get(key):
            reasons[_FIRST_AFFECTED_ASSET.get(key, "zarr_store")].append(
                f"what `{key}` refers to has changed"
            )
    for asset in DATA_ASSETS:
        if not folder.find(asset, record["artifacts"][asset]):
            reasons[asset].append("missing or damaged")
    return _with_later_assets(reasons)


def _stale_after_upgrade(
    project: LoadedProject,
    context: BuildContext,
    config: DatasetConfig,
    files: list[SourceFile],
    record: dict[str, Any],
) -> dict[str, list[str]]:
    """As `_stale_assets`, for unchanged inputs that an earlier release may have misread."""
    try:
        assembly = assemble(take_inventory(context, files, config), config, project)
        in_events = describe_corrected_events(project, context.folder, record, config)
    except WxError:
        return _with_later_assets({"zarr_store": ["this wx refuses what an earlier one took"]})
    corrections = Origins.of("", assembly, [], []).corrections
    in_frames = describe_corrections(context.folder, record, corrections)
    reasons = {
        asset: [f"an earlier wx may have misread {causes}"]
        for asset, causes in (("zarr_store", in_frames), ("event_index", in_events))
        if causes is not None
    }
    return _with_later_assets(reasons)


def _with_later_assets(reasons: dict[str, list[str]]) -> dict[str, list[str]]:
    """The assets that have a reason to be stale, and all that come after one of them."""
    stale: dict[str, list[str]] = {}
    upstream = None
    for asset in DATA_ASSETS:
        if reasons.get(asset) or upstream:
            stale[asset] = reasons.get(asset) or [f"follows {upstream}"]
            upstream = asset
    return stale
