"""Running a dataset's jobs for a command or a `Project`, in the same history as the UI's."""

import json
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dagster as dg

from wx_assets.config.outline import ProjectOutline
from wx_assets.config.project import LoadedProject
from wx_assets.defs.dataset_ref import DatasetRef
from wx_assets.defs.instance import QUIET_CONSOLE, explaining_history_errors, open_instance
from wx_assets.defs.project import dataset_definitions
from wx_catalog.errors import WxError
from wx_catalog.runtime.process import is_wx_process

if TYPE_CHECKING:
    from wx_assets.pipeline.result import BuildResult


def run_build(project: LoadedProject, dataset: str, options: dict[str, Any]) -> dict[str, Any]:
    """Build, and return what `wx build --json` prints. `options` are those of a `SweepLaunch`."""
    result: BuildResult
    if options.keys() <= {"rehash"}:
        result = _run_job(project, dataset, "build", "data", options)
    else:
        result = _run_job(project, dataset, "sweep", "with_other_settings", options)
    return result.summary()


def run_training(project: LoadedProject, dataset: str, launch: dict[str, Any]) -> dict[str, Any]:
    """Train a run, and return what `wx train --json` prints. `launch` is a `TrainingLaunch`'s."""
    return _run_job(project, dataset, "train", "model", launch)


def run_scoring(project: LoadedProject, dataset: str, launch: dict[str, Any]) -> dict[str, Any]:
    """Score a run, and return what `wx evaluate --json` prints. `launch` is a `ScoringLaunch`'s."""
    scoring = _run_job(project, dataset, "train", "scores", launch)
    keys = (
        "run",
        "version",
        "split",
        "step",
        "params_hash",
        "dataset_version",
        "members",
        "report",
    )
    artifact = project.folder(dataset).results.artifact("scores", scoring["version"])
    scores = json.loads(artifact.verified_path("scores.json").read_bytes())
    return {key: scoring[key] for key in keys} | scores


def _run_job(
    project: LoadedProject, dataset: str, action: str, op: str, config: dict[str, Any]
) -> Any:
    """Run one op of a dataset's job in this process, and return the value that it ends with."""
    results: list[Any] = []
    project.dataset(dataset)  # Only to refuse an unknown name.
    outline = ProjectOutline.of(project)
    ref = DatasetRef(project.path, dataset, outline, on_result=results.append, loaded=project)
    job = dataset_definitions(ref).resolve_job_def(ref.name(action))

    with (
        _interrupted_by_signals(),
        _without_dagster_warnings(),
        explaining_history_errors(project.output),
        open_instance(project.output) as instance,
    ):
        execution = job.execute_in_process(
            {"loggers": QUIET_CONSOLE, "ops": {ref.name(op): {"config": config}}},
            instance,
            raise_on_error=False,
            asset_selection=[ref.key(op)] if action == "train" else None,
            tags={"wx/launched_by": "cli" if is_wx_process() else "python"},
        )
    if not execution.success:
        raise _error_of(execution)
    return results[-1]


@contextmanager
def _interrupted_by_signals() -> Iterator[None]:
    """Let a scheduler's SIGTERM end the run as Ctrl-C does, after the trainer has saved.

    Afterwards both signals have the caller's handlers again, which Dagster does not see to.
    """
    if threading.current_thread() is not threading.main_thread():  # Only that one gets signals.
        yield
        return
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def _without_dagster_warnings() -> Iterator[None]:
    """Inside Jupyter's event loop, Dagster causes a warning when it closes its own unused one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "coroutine '.*shutdown_asyncgens' was never awaited")
        yield


def _error_of(execution: dg.ExecuteInProcessResult) -> BaseException:
    """Why a run failed: a user's mistake, a fault in the code, or else an interruption."""
    for event in execution.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return WxError(failure.user_failure_data.description)
        if failure.error and failure.error.cls_name != "DagsterExecutionInterruptedError":
            cause = failure.error.cause or failure.error
            return RuntimeError(f"{event.step_key} failed:\n{cause.to_string()}")
    return KeyboardInterrupt()
