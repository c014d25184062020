"""The `model` and `scores` assets. Each runs in a process of its own, with JAX."""

import csv
import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.config.schema import identifier
from wx_assets.defs.common import DatasetRef, image, running, table
from wx_assets.defs.supervisor import supervise
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.artifacts.runs import METRICS, lineage
from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.settings.yaml_file import parse_document

_MOST_FILES = 200
_LIVE = ("step", "loss", "val_loss", "windows_per_second", "data_wait")


class TrainingLaunch(dg.Config):
    """What is left out comes from `training:` in wx.yaml."""

    run: str = Field(default="default", description="The run's name. An existing run resumes.")
    version: str | None = Field(
        None, description="The dataset version or tag of a new run. Default: the latest."
    )
    model: str | None = Field(None, description="A model of your own, as module:name.")
    steps: int | None = Field(None, description="The step to stop at. Raise it to train on.")
    batch_size: int | None = Field(None, description="Windows in a batch, over all devices.")
    learning_rate: float | None = Field(None, description="The peak, reached after a warm-up.")
    devices: int | None = Field(None, description="Devices on each host. Default: all.")


class ScoringLaunch(dg.Config):
    run: str | None = Field(None, description="Default: the run that `model` last materialized.")
    split: str | None = Field(None, description="Default: test, else val.")
    checkpoint: str = Field(default="last", description="last, best or a step.")
    lead_hours: float | None = Field(None, description="The longest lead. Default: 72 h.")
    start_hours: list[int] | None = Field(None, description="Start at these hours only, UTC.")


def training_assets(ref: DatasetRef) -> list[dg.AssetsDefinition]:

    def asset(name: str, upstream: str, description: str) -> Any:
        spec = dg.AssetSpec(
            ref.key(name),
            deps=[ref.key(upstream)],
            description=description,
            group_name=f"{identifier(ref.dataset)}_training",
            code_version=str(FORMAT),
        )
        return dg.multi_asset(name=ref.name(name), specs=[spec])

    @asset("model", "dataset", "A forecast model, trained from the dataset's stream.")
    def model(context: dg.AssetExecutionContext, config: TrainingLaunch) -> Iterator[Any]:
        with running(ref, context) as project:
            folder = project.folder(ref.dataset)
            folder.run(config.run)
            overrides = config.model_dump(exclude={"run", "version"}, exclude_none=True)
            given = project.dataset(ref.dataset).training.model_dump() | overrides
            settings = parse_document(json.dumps(given), "The launch", TrainingSettings)
            order: dict[str, Any] = {"action": "train", "dataset": ref.dataset, "run": config.run}
            order |= {"version": config.version, "settings": settings.model_dump()}
            result = yield from _observed(
                ref, supervise(context, project, settings.launcher, order)
            )
            metadata = result | {"loss_curve": image(_loss_curve(folder.run(config.run) / METRICS))}
            yield dg.MaterializeResult(
                data_version=dg.DataVersion(result["model_version"]),
                metadata=metadata
                | {"path": Path(result["path"])}
                | lineage_metadata(folder, config.run),
                tags=ref.made_from(dataset=result["dataset_version"]),
            )

    @asset("scores", "model", "RMSE, ACC and bias of a run, beside persistence and climatology.")
    def scores(context: dg.AssetExecutionContext, config: ScoringLaunch) -> Iterator[Any]:
        with running(ref, context) as project:
            folder, run = project.folder(ref.dataset), config.run or _last_run(ref, context)
            order: dict[str, Any] = {"action": "evaluate", "dataset": ref.dataset, "run": run}
            order |= {"options": config.model_dump(exclude={"run"})}
            launcher = project.dataset(ref.dataset).training.launcher
            result = yield from _observed(ref, supervise(context, project, launcher, order))
            scored = lineage(folder, run)["model"] or {}
            is_model = scored.get("params_hash") == result["params_hash"]
            yield dg.MaterializeResult(
                data_version=dg.DataVersion(result["version"]),
                metadata=_of_scores(result) | lineage_metadata(folder, run),
                tags=ref.made_from(model=scored["version"] if is_model else result["params_hash"]),
            )

    return [model, scores]


def lineage_metadata(folder: DatasetFolder, run: str) -> dict[str, Any]:
    trace = lineage(folder, run)
    files = [
        {key: file.get(key, "") for key in ("file", "first", "last", "hash")}
        for file in trace["files"]
    ]
    return {
        "lineage": table(
            [{"asset": a, "version": v} for a, v in reversed(trace["artifacts"].items())]
        ),
        "source_files": table(files[:_MOST_FILES]),
        "source_file_count": len(files),
        "git_revision": trace["started"]["git_revision"] or "none",
        "dataset_settings": dg.MetadataValue.json(trace["build"]["settings"]),
        "training_settings": dg.MetadataValue.json((trace["checkpoint"] or {}).get("settings", {})),
    }


def _observed(ref: DatasetRef, supervised: Any) -> Any:
    """Numbers in observations are what the asset's page plots while the run goes on."""
    with closing(supervised):
        while True:
            try:
                figures = next(supervised)
            except StopIteration as end:
                return end.value
            live = {name: figures[name] for name in _LIVE if name in figures}
            yield dg.AssetObservation(ref.key("model"), metadata=live)


def _last_run(ref: DatasetRef, context: dg.AssetExecutionContext) -> str:
    """That of this very Dagster run if it trained, as another may have ended since."""
    records = context.instance.fetch_materializations(ref.key("model"), 100).records
    own = [record for record in records if record.run_id == context.run.run_id]
    if not (records and (event := (own or records)[0].asset_materialization)):
        raise WxError("No model has been trained through Dagster yet. Set `run` in the Launchpad.")
    return str(event.metadata["run"].value)


def _loss_curve(path: Path) -> str:
    from wx_training.evaluate.plots import picture

    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    with picture() as drawn:
        axes = drawn.axes[0]
        for column, label, style in (
            ("loss", "training", {"lw": 0.7}),
            ("val_loss", "validation", {"marker": "o"}),
        ):
            if points := [(int(row["step"]), float(row[column])) for row in rows if row[column]]:
                axes.plot(*zip(*points, strict=True), label=label, **style)
        axes.set(xlabel="Step", ylabel="Loss", ylim=(0, None))
        axes.legend()
    return drawn.address


def _of_scores(result: dict[str, Any]) -> dict[str, Any]:
    rows: dict[tuple[str, float], dict[str, Any]] = {}
    for each in result["scores"]:
        place = {"channel": each["channel"], "units": each["units"], "lead (h)": each["lead_hours"]}
        row = rows.setdefault((each["channel"], each["lead_hours"]), place)
        row[f"RMSE {each['forecast']}"] = f"{each['rmse']:.4g}"
    longest = max(lead for _, lead in rows)
    headline = [row for (_, lead), row in rows.items() if lead in (6, 24, longest)]
    facts = {
        key: result[key]
        for key in ("run", "version", "split", "step", "params_hash", "dataset_version")
    }
    return facts | {"rmse": table(headline), "report": Path(result["report"])}
