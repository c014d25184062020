"""Reading a training run's folder without JAX: its checkpoints, its results and its lineage.

runs/NAME/
  pin.json            the dataset version that it trains on (see pins.py)
  overrides.json      the settings that its launches gave in place of wx.yaml's, if any
  checkpoints/STEP/   arrays written by Orbax, and a JSON file of facts about them
  metrics.csv         the loss at each step
  results/            pointers to its `model` and `scores` artifacts
"""

from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder, check_name
from wx_catalog.artifacts.manifest import FORMAT, read_document
from wx_catalog.artifacts.pins import pin_of
from wx_catalog.artifacts.provenance import read_record, record_of, source_files_of
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import write_json

CHECKPOINTS = "checkpoints"
METRICS = "metrics.csv"
OVERRIDES = "overrides.json"
FACTS = "facts/metadata"  # Inside a checkpoint's folder.


def checkpoint_steps(run_dir: Path) -> list[int]:
    """Return the steps at which a run has a finished checkpoint, oldest first."""
    names = [path.name for path in run_dir.glob(f"{CHECKPOINTS}/*")]
    return sorted(int(name) for name in names if name.isdigit())


def checkpoint_dir(run_dir: Path, step: int) -> Path:
    """Return the folder of a run's checkpoint."""
    return run_dir / CHECKPOINTS / str(step)


def checkpoint_facts(run_dir: Path, step: int) -> dict[str, Any]:
    """Read and verify all that a checkpoint holds besides its arrays.

    settings                 the record of the run's `TrainingSettings`
    dataset_version          the version that it trains on
    parent                   the run and step that its first weights came from, or None
    step, loss               the number of finished updates, and the loss of the last
    best                     the `step` and `val_loss` of the best validation so far, or None
    stream                   the state of the training stream
    params_hash, rest_hash   hashes of the weights, and of the other arrays
    """
    path = checkpoint_dir(run_dir, step) / FACTS
    facts = read_document(path, "It is damaged.")
    checksum = facts.pop("checksum", None)
    if checksum != digest(facts):
        raise WxError(f"{path}: fails its checksum.")
    return facts


def record_result(folder: DatasetFolder, run: str, name: str, facts: dict[str, Any]) -> None:
    """Write a pointer from a run to its `model` or `scores` artifact.

    The artifacts lie outside the run's folder, because runs with the same weights share them.
    """
    write_json(folder.run(run) / "results" / f"{name}.json", {"format": FORMAT, **facts})


def result_name(kind: str, split: str) -> str:
    """Return the file name, without a suffix, of a run's scores or report on one split."""
    try:
        return check_name(f"{kind}-{split}", "file")
    except WxError:  # A split may have any name.
        return f"{kind}-{digest(split, 8)}"


def shared_report(folder: DatasetFolder, title: str, subject: Any) -> Path:
    """Return the path of a report that is no single run's. Each `subject` has its own."""
    return folder.results.path / "reports" / f"{title[:80]}-{digest(subject, 8)}.html"


def lineage(folder: DatasetFolder, run: str) -> dict[str, Any]:
    """Trace a run from its scores and last checkpoint back to the hash of each source file."""
    pin = pin_of(folder, run)
    run_dir = folder.run(run)
    record = read_record(folder, pin["record"])
    result_paths = sorted(run_dir.glob("results/[!.]*.json"))
    results = {path.stem: read_document(path) for path in result_paths}
    return {
        "run": run,
        "dataset": folder.name,
        "dataset_version": pin["version"],
        "started": {key: pin[key] for key in ("built", "wx", "git_revision")},
        "scores": [result for name, result in results.items() if name.startswith("scores")],
        "model": results.get("model"),
        "checkpoint": _last_readable_checkpoint(run_dir),
        **_build_lineage(folder, record),
    }


def version_lineage(folder: DatasetFolder, version: str) -> dict[str, Any]:
    """Trace a dataset version back to its settings, its channels' recipes and its source files."""
    names = {"dataset": folder.name, "dataset_version": version}
    return names | _build_lineage(folder, record_of(folder, version))


def _build_lineage(folder: DatasetFolder, record: dict[str, Any]) -> dict[str, Any]:
    keys = ("built", "wx", "git_revision", "settings", "recipes")
    return {
        "artifacts": record["artifacts"],
        "build": {key: record[key] for key in keys if key in record},
        "files": _source_files(folder, record),
    }


def _source_files(folder: DatasetFolder, record: dict[str, Any]) -> list[dict[str, Any]]:
    """The files of a build, each with its fingerprint and the first and last time that it gave."""
    times = Store(folder.artifact("zarr_store", record["artifacts"]["zarr_store"])).times
    fingerprints = source_files_of(folder, record) or {}
    files = {name: {"file": name, **fingerprint} for name, fingerprint in fingerprints.items()}
    for frames in record["frames"]:
        file = files.setdefault(frames["file"], {"file": frames["file"]})
        first = times.iso(frames["first"])
        last = times.iso(frames["last"])
        file["first"] = min(file.get("first", first), first)
        file["last"] = max(file.get("last", last), last)
    return list(files.values())


def _last_readable_checkpoint(run_dir: Path) -> dict[str, Any] | None:
    for step in reversed(checkpoint_steps(run_dir)):
        try:
            facts = checkpoint_facts(run_dir, step)
        except WxError:
            continue
        return {key: facts[key] for key in ("step", "params_hash", "settings", "parent")}
    return None
