"""The assets `model` and `scores`. Each has its work done by a trainer process, which has JAX."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.defs.dataset_ref import DatasetRef, running_step, show_status
from wx_assets.defs.launches import ScoringLaunch, TrainingLaunch, overrides_of, prefilled_launch
from wx_assets.defs.metadata_values import PageFiles
from wx_assets.defs.recorded import last_materialization
from wx_assets.defs.supervisor import TrainerFailedError, run_trainer
from wx_assets.defs.training_metadata import model_metadata, scores_metadata
from wx_catalog.artifacts.folder import DatasetFolder, check_name
from wx_catalog.artifacts.runs import checkpoint_steps, lineage
from wx_catalog.errors import WxError
from wx_catalog.settings.overrides import with_overrides

_ON_LATEST = "trained_on_latest"
_EVENTS_SEARCHED = 100


def model_asset(ref: DatasetRef) -> dg.AssetsDefinition:
    """The asset that trains a run, or resumes it."""
    description = (
        "A forecast model, trained from the dataset's stream. Materialize trains the run `default` "
        f"for {ref.outline.training.steps:,} steps. Shift-click on it to name a run and choose "
        "its settings."
    )
    check = dg.AssetCheckSpec(
        _ON_LATEST, asset=ref.key("model"), description="Its dataset version was the latest."
    )
    # A command shows no Launchpad, and means each value that it gives.
    launch_type: Any = TrainingLaunch if ref.loaded else prefilled_launch(ref.outline.training)

    @dg.multi_asset(
        name=ref.name("model"),
        specs=[_spec(ref, "model", "dataset", "jax", description)],
        check_specs=[check],
        can_subset=True,
    )
    def model(context: dg.AssetExecutionContext, config: launch_type) -> Iterator[Any]:
        with running_step(ref, context) as project:
            try:
                if context.selected_asset_keys and _is_asked_for(ref, context):
                    with _keeping_colours_if_refused(ref, context, "model", "scores"):
                        yield from _train(ref, context, project, config)
            except (WxError, dg.DagsterExecutionInterruptedError):
                yield from _check_on_latest(ref, context, project)
                raise
            yield from _check_on_latest(ref, context, project)

    return model


def scores_asset(ref: DatasetRef) -> dg.AssetsDefinition:
    """The asset that scores a run, and writes its report."""
    description = "RMSE, ACC and bias of a run, beside persistence and climatology, with a report."
    spec = _spec(ref, "scores", "model", "report", description)

    @dg.multi_asset(name=ref.name("scores"), specs=[spec])
    def scores(context: dg.AssetExecutionContext, config: ScoringLaunch) -> Iterator[Any]:
        with (
            running_step(ref, context) as project,
            _keeping_colours_if_refused(ref, context, "scores"),
        ):
            run = config.run or _last_trained_run(ref, context)
            show_status(context, "starting to score", run)
            options = config.model_dump(exclude={"run"}, exclude_none=True)
            request = {"action": "evaluate", "run": run, "options": options}
            launcher = project.dataset(ref.dataset).training.launcher
            scoring = yield from run_trainer(context, ref, project, launcher, request)
            files = PageFiles(project, context.instance)
            yield dg.MaterializeResult(
                data_version=dg.DataVersion(scoring["version"]),
                metadata=scores_metadata(project.folder(ref.dataset), scoring, files),
            )
            show_status(context, f"step {scoring['step']:,} scored on {scoring['split']}")
            ref.on_result(scoring)

    return scores


def _spec(ref: DatasetRef, asset: str, parent: str, kind: str, description: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        ref.key(asset),
        deps=[ref.key(parent)],
        description=description,
        group_name=ref.group("training"),
        kinds={kind},
        code_version="1",  # Another would show every trained model as stale.
        skippable=True,
    )


def _is_asked_for(ref: DatasetRef, context: dg.AssetExecutionContext) -> bool:
    """False if `model` only came along with "Materialize all", which runs Dagster's own job."""
    is_own_job = context.job_name.startswith("__")
    configured_ops: Any = context.run.run_config.get("ops", {})
    is_configured = ref.name("model") in configured_ops
    if not is_own_job or is_configured or context.run.asset_selection == {ref.key("model")}:
        return True
    context.log.warning(
        f'"Materialize all" trains nothing. To train, launch the job {ref.name("train")}, or '
        "shift-click on Materialize for the Launchpad."
    )
    show_status(context, f"no training: launch {ref.name('train')} for that")
    return False


def _train(
    ref: DatasetRef,
    context: dg.AssetExecutionContext,
    project: LoadedProject,
    launch: TrainingLaunch,
) -> Iterator[Any]:
    run = launch.run
    show_status(context, "starting to train", run)
    check_name(run, "run")
    folder = project.folder(ref.dataset)
    settings = project.dataset(ref.dataset).training
    overrides = overrides_of(launch)
    launcher = with_overrides(settings, overrides).launcher  # It checks them all, too.
    request = {
        "action": "train",
        "run": run,
        "version": launch.version,
        "settings": settings.model_dump(),
        "overrides": overrides,
    }
    try:
        training = yield from run_trainer(context, ref, project, launcher, request)
    except dg.DagsterExecutionInterruptedError:  # The trainer has saved a checkpoint by now.
        if checkpoint_steps(folder.run(run)):
            yield from _report_stopped(ref, context, project, run)
        raise
    yield _model_result(ref, context, project, training, training["model_version"])
    show_status(context, f"trained to step {training['step']:,}")
    ref.on_result(training)


def _report_stopped(
    ref: DatasetRef, context: dg.AssetExecutionContext, project: LoadedProject, run: str
) -> Generator[Any, None, None]:
    """The last checkpoint of a run that was stopped. It can be scored, and resumed."""
    trace = lineage(project.folder(ref.dataset), run)
    checkpoint = trace["checkpoint"]
    if checkpoint is None:
        return
    training = {
        "run": run,
        "stopped": "Before its last step. Launch the run again to resume it.",
        "step": checkpoint["step"],
        "dataset_version": trace["dataset_version"],
        "params_hash": checkpoint["params_hash"],
    }
    yield _model_result(ref, context, project, training, checkpoint["params_hash"])
    show_status(context, f"stopped and saved at step {checkpoint['step']:,}")


def _model_result(
    ref: DatasetRef,
    context: dg.AssetExecutionContext,
    project: LoadedProject,
    training: dict[str, Any],
    version: str,
) -> dg.MaterializeResult[Any]:
    folder = project.folder(ref.dataset)
    return dg.MaterializeResult(
        ref.key("model"),
        model_metadata(folder, training, PageFiles(project, context.instance)),
        data_version=dg.DataVersion(version),
        tags=_earlier_provenance(ref, context, folder, training["dataset_version"]),
    )


def _earlier_provenance(
    ref: DatasetRef, context: dg.AssetExecutionContext, folder: DatasetFolder, dataset_version: str
) -> dict[str, str]:
    """What Dagster recorded of `dataset` when a run began on this version, if it is now an old one.

    Dagster takes each result as made from today's parents, but a run stays on its own version.
    """
    if dataset_version == folder.resolve(None):
        return {}
    records = context.instance.fetch_materializations(ref.key("model"), _EVENTS_SEARCHED).records
    for record in records:
        tags = (record.asset_materialization and record.asset_materialization.tags) or {}
        parent = ref.key("dataset").to_user_string()
        of_dataset = {name: value for name, value in tags.items() if name.endswith(parent)}
        if dataset_version in of_dataset.values():
            return of_dataset
    return {}


def _check_on_latest(
    ref: DatasetRef, context: dg.AssetExecutionContext, project: LoadedProject
) -> Iterator[dg.AssetCheckResult]:
    model = last_materialization(context.instance, ref.key("model"))
    latest = project.folder(ref.dataset).latest()
    if model and latest and context.selected_asset_check_keys:
        version = str(model.metadata["dataset_version"].value)
        yield dg.AssetCheckResult(
            asset_key=ref.key("model"),
            check_name=_ON_LATEST,
            passed=version == latest["version"],
            severity=dg.AssetCheckSeverity.WARN,
            metadata={"trained_on": version, "latest": latest["version"]},
        )


@contextmanager
def _keeping_colours_if_refused(
    ref: DatasetRef, context: dg.AssetExecutionContext, *assets: str
) -> Iterator[None]:
    """After a launch that did no work, repeat the last event of each of the run's `assets`.

    Dagster shows an asset as failed if a failed run was to make it and says nothing of it.
    """
    try:
        yield
    except TrainerFailedError:
        raise
    except WxError:
        selection = context.run.asset_selection
        for key in map(ref.key, assets):
            last = last_materialization(context.instance, key)
            if last is not None and (selection is None or key in selection):
                description = "Unchanged: this launch was refused."
                context.log_event(
                    dg.AssetMaterialization(key, description, last.metadata, tags=last.tags)
                )
        raise


def _last_trained_run(ref: DatasetRef, context: dg.AssetExecutionContext) -> str:
    """The run that this very Dagster run trained, else the one that was trained last."""
    records = context.instance.fetch_materializations(ref.key("model"), _EVENTS_SEARCHED).records
    of_this_run = [record for record in records if record.run_id == context.run.run_id]
    materialization = (of_this_run or records)[0].asset_materialization if records else None
    if materialization is None:
        raise WxError("No model has been trained through Dagster yet. Set `run` in the Launchpad.")
    return str(materialization.metadata["run"].value)
