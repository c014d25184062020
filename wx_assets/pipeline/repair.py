"""`wx verify`, and with `--repair` making damaged files again from the sources.

A repair takes the damaged files out of the pool, and builds each version that needs them again with
its recorded settings. Files in the pool are named by their content, so the build puts the same
names back, and the versions are then linked to them anew.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.pipeline.inputs import list_source_files
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.provenance import (
    purge_secrets,
    read_record_as_written,
    record_of,
    source_files_of,
)
from wx_catalog.artifacts.zarr_view import remove_views
from wx_catalog.errors import REPAIR, WxError
from wx_catalog.storage.address import Address, public_address
from wx_catalog.storage.atomic import remove_tree, sync, temporary_beside
from wx_catalog.storage.locks import locked
from wx_catalog.storage.url import is_url
from wx_catalog.upkeep.damage import Damage, find_damage, known_versions, parts_of_version

_IRREPLACEABLE_KINDS = ("model", "scores")  # No build makes these again.
_BEYOND_REPAIR = (
    "The sources no longer give these files. Restore them from a copy of the catalog, or remove "
    "the versions with `wx gc`."
)


def verify(project: LoadedProject, name: str, *, repair: bool) -> dict[str, Any]:
    """Check every file of a dataset, and with `repair` make again what the sources still give.

    A repair also takes passwords and tokens out of the records that an earlier release wrote.
    Returns what `wx verify --json` prints, where `damaged` is what is still damaged at the end.
    """
    folder = project.folder(name)
    folder.check_local("`wx verify`")
    threads = project.executor(project.dataset(name)).workers
    if not known_versions(folder):
        raise WxError(f"{project.catalog}: holds no built dataset {name!r}. Run `wx build`.")
    damage, bytes_read = find_damage(folder, threads)
    remaining = damage
    advice = [REPAIR]
    if damage and repair:
        failures = _repair(project, folder, damage)
        advice = [*failures, _BEYOND_REPAIR]
        remaining, _ = find_damage(folder, threads)

    # A damaged file of the pool that could not be made again is gone, and so is not found again.
    repaired = {file.path for file in damage if not file.pool_name or file.path.exists()}
    repaired -= {file.path for file in remaining}
    if repair:
        with locked(folder.lock("build")):
            repaired.update(purge_secrets(folder))
    versions = sorted(known_versions(folder))
    causes = {file.path: file.cause for file in remaining}  # Stores may share an unlinked shard.
    return {
        "damaged": [{"path": str(path), "cause": cause} for path, cause in causes.items()],
        "repaired": sorted(str(path) for path in repaired),
        "versions": [version for version in versions if _is_affected(folder, version, remaining)],
        "bytes_read": bytes_read,
        "advice": advice if remaining else [],
    }


def _is_affected(folder: DatasetFolder, version: str, damage: list[Damage]) -> bool:
    parts = parts_of_version(folder, version)
    return any(file.artifact in parts for file in damage)


def _repair(project: LoadedProject, folder: DatasetFolder, damage: list[Damage]) -> list[str]:
    """Make the damaged files again, and return why any version could not be built.

    It never changes which version is the latest.
    """
    _discard_damaged_files(folder, damage)
    versions = sorted(known_versions(folder), key=lambda name: folder.newest_record(name) or "")
    failures = []
    for version in reversed(versions):
        damage = _relink(folder, damage)  # The last build may have made this version's shards too.
        if _is_affected(folder, version, damage):
            try:
                _rebuild(project, folder, version)
            except WxError as error:
                failures.append(f"Version {version} cannot be built again: {error}")
    _relink(folder, damage)
    return failures


def _discard_damaged_files(folder: DatasetFolder, damage: list[Damage]) -> None:
    """Remove what a build would otherwise take for whole.

    A store's link to a damaged shard stays until its replacement is ready, as most of the shard may
    still be readable.
    """
    damaged_paths = {file.path for file in damage}
    with locked(folder.lock("build")):
        for file in damage:
            if file.pool_name:
                if file.artifact is None:
                    _replace_in_pool(folder, file.pool_name, damaged_paths)
            elif file.artifact and file.artifact.parent.name not in _IRREPLACEABLE_KINDS:
                file.path.unlink(missing_ok=True)
        for artifact in {file.artifact for file in damage}:
            if artifact and artifact.parent.name == "climatology":  # It is made again on demand.
                remove_tree(artifact)
        if any(file.pool_name for file in damage):
            remove_views(folder)


def _replace_in_pool(folder: DatasetFolder, pool_name: str, damaged_paths: set[Path]) -> None:
    """Take a damaged file out of the pool, and put a good copy in its place if a store has one.

    A store may, in a catalog that was copied without its hard links.
    """
    pool_path = Pool(folder).path(pool_name)
    pool_path.unlink(missing_ok=True)
    for version in folder.versions("zarr_store"):
        with suppress(WxError, OSError):
            store = folder.artifact("zarr_store", version)
            for name, (_, linked_name) in store.inventory.linked.items():
                if linked_name == pool_name and store.path / name not in damaged_paths:
                    pool_path.hardlink_to(store.path / name)


def _rebuild(project: LoadedProject, folder: DatasetFolder, version: str) -> None:
    """Build a version again with its recorded settings, and its own files if all are there."""
    record = record_of(folder, version)
    settings = read_record_as_written(folder, folder.newest_record(version) or "")["settings"]
    settings["source"] = _with_credentials(settings["source"], project, folder.name)
    config = DatasetConfig(**settings, executor=project.dataset(folder.name).executor)
    labels = frozenset(source_files_of(folder, record) or ())
    current_labels = {file.label for file in list_source_files(project, config)}
    if not labels <= current_labels:  # Some were renamed or removed, so any file may be needed.
        labels = frozenset()
    build_dataset(BuildRequest(project, folder.name, other_config=config, repair_from=labels))


def _with_credentials(
    recorded: list[dict[str, Any]], project: LoadedProject, dataset: str
) -> list[dict[str, Any]]:
    """Recorded sources, with the passwords, tokens and queries that wx.yaml has today."""
    configs = [project.dataset(dataset), *project.config.datasets.values()]
    paths = [source.path for config in configs for source in config.source]
    todays = list(dict.fromkeys(path for path in paths if is_url(path)))
    sources = []
    for source in recorded:
        address = _todays_address(source["path"], todays)
        if address in todays:  # Two that differ only in their credentials are taken in turn.
            todays.remove(address)
            todays.append(address)
        sources.append(source | {"path": address})
    return sources


def _todays_address(recorded: str, todays: list[str]) -> str:
    """The same address in wx.yaml, or else this one with the credentials for its server."""
    if not is_url(recorded):
        return recorded
    for address in todays:
        if public_address(address) == public_address(recorded):
            return address
    old = Address.parse(recorded)
    if old.has_hidden_query:
        raise WxError(
            f"{recorded}: its query is not recorded, as it may hold a secret. Put that address "
            "back in wx.yaml, and repair again."
        )
    for new in map(Address.parse, todays):
        if (new.scheme, new.host) == (old.scheme, old.host) and (new.login or new.credentials):
            return new._replace(path=old.path, query="&".join(old.choices + new.credentials)).whole
    return recorded


def _relink(folder: DatasetFolder, damage: list[Damage]) -> list[Damage]:
    """Mend each damaged link whose file the pool holds, and return the other damage."""
    pool = Pool(folder)
    remaining = []
    sizes: dict[Path, dict[str, int]] = {}
    with locked(folder.lock("build")):
        for file in damage:
            if file.artifact and file.pool_name and (size := pool.size(file.pool_name)):
                if file.path != pool.path(file.pool_name):  # Else the store has no link to it.
                    _replace_link(pool, file.pool_name, file.path)
                sizes.setdefault(file.artifact, {})[file.pool_name] = size
            else:
                remaining.append(file)
        for artifact_path, by_pool_name in sizes.items():
            _record_sizes(artifact_path, by_pool_name)
    return remaining


def _replace_link(pool: Pool, pool_name: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(path)
    pool.link(pool_name, temporary)
    temporary.replace(path)
    temporary.unlink(missing_ok=True)  # Renaming a file onto itself leaves both names.
    sync(path.parent)


def _record_sizes(artifact_path: Path, sizes: dict[str, int]) -> None:
    """Correct the inventory if another version of Blosc has compressed a shard to another size."""
    inventory = Artifact.open(artifact_path).inventory
    corrected = inventory.with_sizes(sizes)
    if corrected.to_document()["checksum"] != inventory.to_document()["checksum"]:
        corrected.write(artifact_path)
