"""All that a build reads: source files, settings, and the other files that settings name.

Their digests need no source file's content, so a sensor can tell quickly when a build is due.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from wx_assets.config.events import EventFile
from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.assembly.referred import referred_hashes
from wx_assets.pipeline.asset_graph import settings_versions
from wx_assets.pipeline.execution.revisions import DECODING, DESCRIBING, code_version
from wx_assets.pipeline.inventory.fingerprints import SourceFile, files_with_saved_hashes
from wx_assets.pipeline.inventory.store_growth import store_ends
from wx_assets.sources.discover import find_files
from wx_assets.sources.formats.sidecar import SidecarOptions
from wx_assets.sources.model.found import FoundFile
from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.artifacts.manifest import MANIFEST
from wx_catalog.artifacts.provenance import RECEIVED, read_record
from wx_catalog.artifacts.statistics import MODULUS_FILES, MODULUS_STRIDE_FILES
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest, hash_if_readable
from wx_catalog.reuse.cache import LASTING, Cache
from wx_catalog.storage.locks import lock_warnings

_LAST_BUILD_KEY = ["built from", DESCRIBING, DECODING]  # So that an upgrade makes a build due.


@dataclass(frozen=True)
class InputDigests:
    """A digest of the source files' status, and one for each part of the settings."""

    listing: str
    settings: dict[str, str]  # By the name of the input: see `settings_versions`.
    files: int
    bytes: int

    @classmethod
    def of(
        cls,
        project: LoadedProject,
        dataset: str,
        config: DatasetConfig,
        files: Sequence[SourceFile],
    ) -> "InputDigests":
        """The digests of these files and settings."""
        statuses = [[file.label, file.content.status, file.reading] for file in files]
        side_files = side_file_hashes(project, dataset, config)
        return cls(
            listing=digest(statuses),
            settings=settings_versions(config.data_settings(), side_files),
            files=len(files),
            bytes=sum(file.size for file in files),
        )

    @classmethod
    def current(cls, project: LoadedProject, dataset: str) -> "InputDigests":
        """The digests of a dataset's files and settings as they are now."""
        config = project.dataset(dataset)
        return cls.of(project, dataset, config, files_with_known_hashes(project, dataset, config))

    def versions_with(self, artifacts: dict[str, str]) -> dict[str, str]:
        """The version of each input, and of the `artifacts` that a build made from them."""
        return self.settings | {"source_files": artifacts["file_fingerprints"]} | artifacts

    def mark_built(self, folder: DatasetFolder, artifacts: dict[str, str]) -> None:
        """Note that these inputs gave the latest version, which has these `artifacts`."""
        Cache(folder).put_json(LASTING, _LAST_BUILD_KEY, [asdict(self), artifacts])

    def built_versions(self, folder: DatasetFolder) -> dict[str, str] | None:
        """Each asset's version, if the latest came from exactly these inputs and is still there."""
        last_build = Cache(folder, writable=False).get_json(LASTING, _LAST_BUILD_KEY)
        latest = folder.latest()
        if not last_build or not latest:
            return None
        inputs, artifacts = last_build
        if inputs != asdict(self) or latest["version"] != artifacts["dataset"]:
            return None
        manifests = (folder.artifact_dir(kind) / artifacts[kind] / MANIFEST for kind in DATA_ASSETS)
        return self.versions_with(artifacts) if all(map(Path.exists, manifests)) else None


def mark_made(folder: DatasetFolder, asset: str, versions: dict[str, str]) -> None:
    """Note the `versions` of a build that has got as far as `asset`, and may stop there."""
    cache = Cache(folder)
    last_made = cache.get_json(LASTING, _last_made_key()) or {}
    if last_made.get(asset) != versions:
        cache.put_json(LASTING, _last_made_key(), last_made | {asset: versions})


def last_made_versions(folder: DatasetFolder) -> list[dict[str, str]]:
    """What `mark_made` was last told of each asset."""
    last_made = Cache(folder, writable=False).get_json(LASTING, _last_made_key()) or {}
    return list(last_made.values())


def _last_made_key() -> list[object]:
    """What an earlier release made does not count."""
    return ["made from", _LAST_BUILD_KEY, *map(code_version, DATA_ASSETS)]


def is_built_by_this_release(folder: DatasetFolder) -> bool:
    """Whether the latest version was built, or found unchanged, by code that reads as this does."""
    return bool(Cache(folder, writable=False).get_json(LASTING, _LAST_BUILD_KEY))


def is_built_elsewhere(project: LoadedProject, dataset: str) -> bool:
    """Whether the latest version is in a remote catalog or was pulled, and so needs no sources."""
    folder = project.folder(dataset)
    latest = folder.latest()
    if latest is None:
        return False
    return project.is_remote or RECEIVED in read_record(folder, latest["record"])


def list_source_files(
    project: LoadedProject, config: DatasetConfig, *, only_describe: bool = False
) -> list[FoundFile]:
    """The files that a dataset's `source` names, apart from those that wx itself writes.

    With `only_describe`, a Zarr store's chunks are not listed, so its values cannot be read.
    """
    selection = None if only_describe else config
    return find_files(config.source, selection, project.root, {project.catalog, project.output})


def surroundings_of(folder: DatasetFolder, found: Sequence[FoundFile]) -> str:
    """A digest of what changes a build's warnings, though not its result."""
    notes = [note for file in found for note in file.search_notes]
    options = {id(file.options): file.options for file in found}.values()
    of_sidecars = [each.notes for each in options if isinstance(each, SidecarOptions)]
    return digest([notes, of_sidecars, store_ends(found), lock_warnings(folder.path)])


def files_with_known_hashes(
    project: LoadedProject, dataset: str, config: DatasetConfig
) -> list[SourceFile]:
    """A dataset's source files, each with the hash that an earlier build took if it still holds."""
    cache = Cache(project.folder(dataset), writable=False)
    return files_with_saved_hashes(cache, list_source_files(project, config), config.fingerprint)


def side_file_hashes(
    project: LoadedProject, dataset: str, config: DatasetConfig
) -> dict[str, dict[str, str | None]]:
    """For settings such as `events` and `stats`, a hash of each thing that they refer to."""
    events = {}
    for event in config.events.values():
        if isinstance(event, EventFile):
            events[event.csv] = hash_if_readable(project.resolve_path(event.csv))

    stats, borrowed = config.stats, {}
    if stats.folder:
        stems = list(MODULUS_FILES.values())
        for stem in MODULUS_STRIDE_FILES.values():
            stems += [f"{stem}{stride}" for stride in stats.strides]
        for stem in stems:
            label = f"{stats.folder}/{stem}.npy"
            borrowed[label] = hash_if_readable(project.resolve_path(label))
    if stats.version:
        with suppress(WxError):
            lender = project.folder(stats.dataset or dataset)
            borrowed[stats.version] = lender.resolve(stats.version)
    return {"events": events, "stats": borrowed} | referred_hashes(project, config)
