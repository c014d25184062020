"""Answering a build that has nothing to do, before Dagster, xarray or Numba is imported.

Each build in Dagster's history leaves a note of what it saw and what it said. While the files, the
settings and the catalog are as noted, the next build would say the same, and so is not started.
"""

from dataclasses import asdict
from importlib import metadata
from typing import TYPE_CHECKING, Any

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.execution.revisions import code_version
from wx_assets.pipeline.inputs import InputDigests, list_source_files, surroundings_of
from wx_assets.pipeline.inventory.fingerprints import files_with_saved_hashes
from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.reuse.cache import LASTING, Cache

if TYPE_CHECKING:
    from wx_assets.pipeline.result import BuildResult

_NOTE = "last answer"


def remember_answer(result: "BuildResult") -> None:
    """Note what a build that has ended would say if it were run again."""
    folder = result.folder
    note = {
        "setting": _setting(folder, result.config),
        "inputs": asdict(result.inputs),
        "surroundings": result.surroundings,
        "latest": folder.latest(),
        "answer": result.repeated().summary(),
    }
    Cache(folder).put_json(LASTING, _NOTE, note)


def answer_if_unchanged(project: LoadedProject, dataset: str) -> dict[str, Any] | None:
    """What `wx build --json` prints, if it is certain that a build would find all of it done."""
    try:
        return _answer(project, dataset)
    except (WxError, OSError):  # The build explains it, and shows it in the UI.
        return None


def _answer(project: LoadedProject, dataset: str) -> dict[str, Any] | None:
    config = project.dataset(dataset)
    folder = project.folder(dataset)
    folder.check_local("`wx build`")
    cache = Cache(folder, writable=False)
    note = cache.get_json(LASTING, _NOTE)
    if not note or note["setting"] != _setting(folder, config):
        return None
    answer, latest = note["answer"], folder.latest()
    if latest is None or latest != note["latest"] or latest["version"] != answer["version"]:
        return None

    found = list_source_files(project, config)
    if note["surroundings"] != surroundings_of(folder, found):
        return None
    files = files_with_saved_hashes(cache, found, config.fingerprint)
    inputs = InputDigests.of(project, dataset, config, files)
    if note["inputs"] != asdict(inputs) or not all(file.hash for file in files):
        return None

    artifacts = answer["artifacts"]
    is_whole = all(folder.find(asset, artifacts[asset]["version"]) for asset in DATA_ASSETS)
    return answer if is_whole and folder.record_file(latest["record"]).exists() else None


def _setting(folder: DatasetFolder, config: DatasetConfig) -> str:
    """A digest of the settings, of the code that builds, and of where its history is kept."""
    revisions: list[Any] = [metadata.version("wx"), *map(code_version, DATA_ASSETS)]
    if config.derive or config.regrid:
        from wx_assets.formulas.entries import REVISION as FORMULAS
        from wx_catalog.regridding import REVISION as WEIGHTS

        revisions += [FORMULAS, WEIGHTS]
    history = str(folder.results.catalog)
    return digest([revisions, config.data_settings(), config.fingerprint, history])
