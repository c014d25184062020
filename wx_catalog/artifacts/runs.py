"""What a run's folder says about it, without JAX: its checkpoints, model and scores."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder, check_name
from wx_catalog.artifacts.manifest import FORMAT, read_document
from wx_catalog.artifacts.pins import pin_of
from wx_catalog.artifacts.provenance import files_of, read_record
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import write_json

CHECKPOINTS, FACTS, METRICS = "checkpoints", "facts/metadata", "metrics.csv"


def checkpoint_steps(home: Path) -> list[int]:
    """Oldest first."""
    return sorted(int(path.name) for path in home.glob(f"{CHECKPOINTS}/*") if path.name.isdigit())


def checkpoint_facts(home: Path, step: int) -> dict[str, Any]:
    """The settings, stream state, losses, hashes and dataset version."""
    path = home / CHECKPOINTS / str(step) / FACTS
    facts = read_document(path, "It is damaged.")
    if facts.pop("checksum", None) != digest(facts):
        raise WxError(f"{path}: fails its checksum.")
    return facts


def note_result(folder: DatasetFolder, run: str, name: str, facts: dict[str, Any]) -> None:
    """Point from a run to an artifact. Runs with the same weights share theirs."""
    write_json(folder.run(run) / "results" / f"{name}.json", {"format": FORMAT, **facts})


def result_name(kind: str, split: str) -> str:
    try:
        return check_name(f"{kind}-{split}", "file")
    except WxError:  # A split may have any name.
        return f"{kind}-{digest(split, 8)}"


def lineage(folder: DatasetFolder, run: str) -> dict[str, Any]:
    """From a run's scores and checkpoint back to each source file's hash."""
    pin, home = pin_of(folder, run), folder.run(run)
    record = read_record(folder, pin["record"])
    results = {path.stem: read_document(path) for path in sorted(home.glob("results/[!.]*.json"))}
    times = Store(folder.artifact("zarr_store", record["artifacts"]["zarr_store"])).times
    files = {
        label: {"file": label, **file} for label, file in (files_of(folder, record) or {}).items()
    }
    for origin in record["frames"]:
        own = files.setdefault(origin["file"], {"file": origin["file"]})
        own["first"] = min(own.get("first", "~"), times.iso(origin["first"]))
        own["last"] = max(own.get("last", ""), times.iso(origin["last"]))
    return {
        "run": run,
        "dataset": folder.name,
        "dataset_version": pin["version"],
        "started": {key: pin[key] for key in ("built", "wx", "git_revision")},
        "scores": [each for name, each in results.items() if name.startswith("scores")],
        "model": results.get("model"),
        "checkpoint": _last_checkpoint(home),
        "artifacts": record["artifacts"],
        "build": {key: record[key] for key in ("built", "wx", "git_revision", "settings")},
        "files": list(files.values()),
    }


def _last_checkpoint(home: Path) -> dict[str, Any] | None:
    for step in reversed(checkpoint_steps(home)):
        with suppress(WxError):
            facts = checkpoint_facts(home, step)
            return {key: facts[key] for key in ("step", "params_hash", "settings", "parent")}
    return None
