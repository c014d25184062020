"""Which of a dataset's assets are stale, and why. `wx status` and Dagster's colours follow this.

It writes nothing, and reads as little of the sources as it can.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.asset_graph import (
    first_affected_asset,
    inputs_of,
    regridded_classes,
    settings_versions,
)
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import (
    files_with_known_hashes,
    is_built_by_this_release,
    is_built_elsewhere,
    last_made_versions,
    side_file_hashes,
)
from wx_assets.pipeline.inventory.fingerprints import SourceFile, identity
from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.artifacts.provenance import read_record, source_files_of
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.upkeep.changes import Files, describe_changes, file_changes, setting_changes


@dataclass(frozen=True)
class Staleness:
    """How a dataset's files and settings stand to what has been built."""

    latest_version: str | None
    stale: dict[str, list[str]]  # The reasons of each data asset that a build would look at again.
    versions: dict[str, str]  # Of each input as it is now, and of each data asset that is fresh.
    changed_files: dict[str, list[Any]]  # These two are since the latest version.
    changed_settings: dict[str, list[Any]]
    files: list[SourceFile] | None  # None if it was built elsewhere, and they are not here.
    bytes_to_hash: int = 0


def find_staleness(project: LoadedProject, name: str) -> Staleness:
    """Compare a dataset's files and settings with those of its latest version.

    An asset is fresh too if a build that failed, or was not to go further, made it from them.
    """
    config = project.dataset(name)
    folder = project.folder(name)
    latest = folder.latest()
    record = read_record(folder, latest["record"]) if latest else None
    if project.is_remote:
        folder.resolve(None)  # Explains, if the catalog lacks the dataset.
    try:
        files = files_with_known_hashes(project, name, config)
    except WxError:
        if record is None or not is_built_elsewhere(project, name):
            raise
        return _without_sources(project, folder, record)

    old_files = (source_files_of(folder, record) if record else None) or {}
    hashes_content = config.fingerprint == "content"
    bytes_to_hash = sum(file.bytes_to_hash for file in files) if hashes_content else 0
    files = _with_hashes(files, old_files, hashes_content=hashes_content)
    fingerprints = identity(files)
    changed_files = file_changes(old_files, fingerprints["files"])
    settings = config.data_settings()
    side_files = side_file_hashes(project, name, config)
    if record:
        stale = _stale_assets(folder, record, changed_files, settings, side_files)
        if not stale and not is_built_by_this_release(folder):
            stale = _stale_after_upgrade(project, folder, config, files, record)
    else:
        stale = {asset: ["never built"] for asset in DATA_ASSETS}

    inputs = settings_versions(settings, side_files) | {"source_files": digest(fingerprints)}
    fresh = _fresh_artifacts(record, stale) | _made_since(folder, inputs)
    return Staleness(
        latest_version=latest["version"] if latest else None,
        stale=_without_assets(stale, fresh),
        versions=inputs | fresh,
        changed_files=changed_files,
        changed_settings=setting_changes(record["settings"], settings) if record else {},
        files=files,
        bytes_to_hash=bytes_to_hash,
    )


def _without_sources(
    project: LoadedProject, folder: DatasetFolder, record: dict[str, Any]
) -> Staleness:
    """What can be said of a version that was built elsewhere: its settings, and if it is whole."""
    settings = record["settings"]
    if not project.has_only_name_of(folder.name):
        settings = project.dataset(folder.name).data_settings()
    no_changes = file_changes({}, {})
    stale = _stale_assets(folder, record, no_changes, settings, side_files={})
    inputs = settings_versions(settings, record["side_files"])
    inputs["source_files"] = record["artifacts"]["file_fingerprints"]
    return Staleness(
        latest_version=record["artifacts"]["dataset"],
        stale=stale,
        versions=inputs | _fresh_artifacts(record, stale),
        changed_files=no_changes,
        changed_settings=setting_changes(record["settings"], settings),
        files=None,
    )


def _fresh_artifacts(record: dict[str, Any] | None, stale: dict[str, list[str]]) -> dict[str, str]:
    if record is None:
        return {}
    return {asset: record["artifacts"][asset] for asset in DATA_ASSETS if asset not in stale}


def _made_since(folder: DatasetFolder, inputs: dict[str, str]) -> dict[str, str]:
    """The versions of the first assets, as far as any recent build has made them from `inputs`."""
    made = {}
    for versions in last_made_versions(folder):
        for asset in DATA_ASSETS:
            has_same_inputs = all(versions[name] == inputs[name] for name in inputs_of(asset))
            if not (has_same_inputs and asset in versions and folder.find(asset, versions[asset])):
                break
            made[asset] = versions[asset]
    return made


def _without_assets(stale: dict[str, list[str]], fresh: dict[str, str]) -> dict[str, list[str]]:
    """Take the `fresh` assets out. The first that stays stale does so for their reasons too."""
    reasons: dict[str, list[str]] = {}
    inherited: list[str] = []
    for asset, of_asset in stale.items():
        inherited += [reason for reason in of_asset if not reason.startswith("follows ")]
        if asset not in fresh:
            reasons[asset] = list(dict.fromkeys(inherited))
            inherited = []
    return _with_later_assets(reasons)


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
    settings: dict[str, Any],
    side_files: dict[str, Any],
) -> dict[str, list[str]]:
    """For each asset that a build would look at again, the reasons."""
    reasons: dict[str, list[str]] = {asset: [] for asset in DATA_ASSETS}
    reasons["file_fingerprints"] += describe_changes(changed_files, {})
    changed_settings = setting_changes(record["settings"], settings)
    if "stats" in changed_settings and (
        regridded_classes(record["settings"]) != regridded_classes(settings)
    ):
        reasons["zarr_store"].append("`stats` names other classes to regrid")
    for key, values in changed_settings.items():
        reasons[first_affected_asset(key)] += describe_changes({}, {key: values})
    for key, hashes in side_files.items():
        if key not in changed_settings and hashes != record["side_files"].get(key):
            reasons[first_affected_asset(key)].append(f"what `{key}` refers to has changed")
    for asset in DATA_ASSETS:
        if not folder.find(asset, record["artifacts"][asset]):
            reasons[asset].append("missing or damaged")
    return _with_later_assets(reasons)


def _stale_after_upgrade(
    project: LoadedProject,
    folder: DatasetFolder,
    config: DatasetConfig,
    files: list[SourceFile],
    record: dict[str, Any],
) -> dict[str, list[str]]:
    """As `_stale_assets`, for unchanged inputs that an earlier release may have misread."""
    # Slow to import, and seldom needed.
    from wx_assets.pipeline.assembly.assemble import assemble
    from wx_assets.pipeline.assembly.origins import Origins
    from wx_assets.pipeline.corrections import describe_corrected_events, describe_corrections
    from wx_assets.pipeline.inventory.inventory import take_inventory

    context = BuildContext.for_inspecting(folder, project.executor(config))
    try:
        assembly = assemble(take_inventory(context, files, config), config, project)
        in_events = describe_corrected_events(project, folder, record, config)
    except WxError:
        return _with_later_assets({"zarr_store": ["this wx refuses what an earlier one took"]})
    corrections = Origins.of("", assembly, [], []).corrections
    in_frames = describe_corrections(folder, record, corrections)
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
