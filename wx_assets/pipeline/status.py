"""`wx status`: what is stale and why, and what a build would read and write. Writes nothing."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from wx_assets.config.project import Project
from wx_assets.pipeline.assembly.assemble import assemble
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import files_with_known_hashes, side_file_hashes
from wx_assets.pipeline.inventory.fingerprints import SourceFile, identity
from wx_assets.pipeline.inventory.inventory import take_inventory
from wx_assets.pipeline.store.pending_shards import Work
from wx_assets.pipeline.store.zarr_store import built_store
from wx_catalog.artifacts.folder import DATA_ASSETS
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.provenance import files_of, read_record
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.upkeep.changes import Files, file_changes, setting_changes, summary

# The first asset that a setting reaches, if it is not the store. A source's
# files speak for the setting itself.
_REACHES = {
    **dict.fromkeys(("source", "fingerprint"), "dataset"),
    **dict.fromkeys(("splits", "embargo", "audit", "events"), "event_index"),
    "stats": "normalization_stats",
}


def status(project: Project, name: str) -> dict[str, Any]:
    config = project.dataset(name)
    context = BuildContext.for_inspecting(project.folder(name), project.executor(config))
    latest = context.folder.latest()
    record = read_record(context.folder, latest["record"]) if latest else None
    old = (record and files_of(context.folder, record)) or {}
    files = files_with_known_hashes(project, name, config)
    to_hash = sum(file.bytes_to_hash for file in files)
    files = _settled(files, old, read=config.fingerprint == "content")
    changed_files = file_changes(old, identity(files)["files"])
    settings = setting_changes(record["settings"], config.data_settings()) if record else {}
    stale = _stale(
        context, record, changed_files, settings, side_file_hashes(project, name, config)
    )
    result = {
        "version": latest and latest["version"],
        "up_to_date": not stale,
        "stale": stale,
        "files": changed_files,
        "settings": settings,
        "source_bytes_to_read": to_hash if config.fingerprint == "content" else 0,
        "bytes_to_write": 0,
        "problem": None,
    }
    if "zarr_store" in stale and not built_store(
        context.cache, config, config.encoding, digest(identity(files))
    ):
        try:
            assembly = assemble(take_inventory(context, files, config), config)
        except WxError as error:
            return result | {"problem": str(error)}
        work = Work(context.cache, assembly, config.encoding)
        result["source_bytes_to_read"] += work.bytes_to_read  # type: ignore[operator]
        result["bytes_to_write"] = work.bytes_to_write
    return result


def _settled(files: list[SourceFile], old: Files, *, read: bool) -> list[SourceFile]:
    """Hash a file only if it may be an old one, touched or renamed. Others get a stand-in."""
    labels = {file.label for file in files}
    sizes_gone = {file["size"] for label, file in old.items() if label not in labels}
    settled = []
    for file in files:
        size, hashed = file.size, file.hash
        may_be_old = old[file.label]["size"] == size if file.label in old else size in sizes_gone
        if not hashed and (file.content.is_tagged or (read and may_be_old)):
            with suppress(WxError):
                hashed = file.content_hash(lambda _: None)
        settled.append(replace(file, hash=hashed or f"unread {file.label}"))
    return settled


def _stale(
    context: BuildContext,
    record: dict[str, Any] | None,
    files: dict[str, Any],
    settings: dict[str, Any],
    side_files: dict[str, Any],
) -> dict[str, list[str]]:
    """For each asset that a build would look at again, the reasons."""
    if record is None:
        return {asset: ["never built"] for asset in DATA_ASSETS}
    reasons: dict[str, list[str]] = {asset: [] for asset in DATA_ASSETS}
    reasons["file_fingerprints"] += summary(files, {})
    for key in settings:
        reasons[_REACHES.get(key, "zarr_store")] += summary({}, {key: []})
    for key, files_now in side_files.items():
        if key not in settings and files_now != record["side_files"].get(key):
            reasons[_REACHES[key]].append(f"what `{key}` refers to has changed")
    stale: dict[str, list[str]] = {}
    for asset, own in reasons.items():
        if not Artifact.find(context.folder.artifact_dir(asset) / record["artifacts"][asset]):
            own.append("missing or damaged")
        if own or stale:
            stale[asset] = own or [f"follows {[*stale][-1]}"]
    return stale
