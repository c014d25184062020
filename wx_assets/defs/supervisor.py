"""Running the trainer through Dagster Pipes, perhaps on other nodes, and never leaving it behind.

The two sides share a folder. It holds the request, the trainer's messages, and a heartbeat file.
Launchers such as `srun` treat signals in their own ways, so the trainer is steered through that
file instead: it goes on while the file keeps changing. `trainer.py` is the other side.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.defs import trainer
from wx_assets.defs.dataset_ref import DatasetRef, StepContext, show_status
from wx_catalog.errors import WxError
from wx_catalog.runtime.progress import NotebookBar, in_notebook
from wx_catalog.storage.address import public_address

_HEARTBEAT_SECONDS = 0.5
_PLOTTED_FIGURES = ("step", "loss", "val_loss", "windows_per_second", "data_wait")
_SCORING_STATUS = "scoring {done}/{total} of {run}"


class TrainerFailedError(WxError):
    """The trainer crashed, or gave up after it had begun. Any other error of it is a refusal."""


def run_trainer(
    context: StepContext,
    ref: DatasetRef,
    project: LoadedProject,
    launcher: list[str],
    request: dict[str, Any],
) -> Generator[dg.AssetObservation, None, dict[str, Any]]:
    """Have a trainer process carry out `request`, and return its result.

    Meanwhile this yields its figures as observations, which the page of `model` plots, and shows
    its progress in the Runs list.
    """
    exchange = project.output / "dagster" / "pipes" / f"{context.run.run_id}-{request['action']}"
    catalog = project.config.catalog if project.is_remote else str(project.catalog)
    with _pipes_session(context, exchange) as session:
        request = request | {
            "dataset": ref.dataset,
            "root": str(project.root),
            "catalog": public_address(catalog),
            "cache": None if project.cache is None else str(project.cache),
            "cache_limit": project.config.cache_limit,
            "output": str(project.output),
            "send_progress": in_notebook(),
            "pipes": dict(session.get_bootstrap_env_vars()),
        }
        # In a file, because a launcher such as ssh drops quoting and the environment.
        (exchange / trainer.REQUEST_FILE).write_text(json.dumps(request))
        with (
            NotebookBar() as bar,
            _trainer_process(launcher, exchange, project.root, catalog) as process,
        ):
            seen = 0
            while process.poll() is None and _ui_is_alive():
                (exchange / trainer.HEARTBEAT_FILE).write_text(str(time.time()))
                messages = session.get_custom_messages()
                for message in messages[seen:]:
                    if "figures" in message:
                        yield _observation(ref, request["run"], message["figures"])
                        show_status(context, _training_status(message["figures"]))
                    elif "scoring" in message:
                        show_status(context, _SCORING_STATUS.format_map(message["scoring"]))
                    elif "progress" in message:
                        bar.show(*message["progress"])
                seen = len(messages)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_HEARTBEAT_SECONDS)

    messages = session.get_custom_messages()
    for message in messages[seen:]:
        if "figures" in message:
            yield _observation(ref, request["run"], message["figures"])
    for message in messages:
        if "result" in message:
            return message["result"]
    if not _ui_is_alive():
        raise dg.DagsterExecutionInterruptedError("`wx ui` has ended, and its runs end with it.")
    for message in messages:
        if message.get("error"):
            has_begun = any("figures" in each or "scoring" in each for each in messages)
            raise (TrainerFailedError if has_begun else WxError)(message["error"])
    raise TrainerFailedError(
        f"The trainer ended with code {process.returncode}: see its standard error. If it "
        "ran out of memory, lower `batch_size` in a new run. Otherwise launch it again."
    )


def _observation(ref: DatasetRef, run: str, figures: dict[str, Any]) -> dg.AssetObservation:
    """Dagster draws a plot for each name, so the run's name in it gives each run its own curves."""
    plotted = {f"{run}: {name}": figures[name] for name in _PLOTTED_FIGURES if name in figures}
    return dg.AssetObservation(ref.key("model"), metadata=plotted)


def _training_status(figures: dict[str, Any]) -> str:
    """On a laptop's screen, the Runs list shows about 23 characters of it."""
    left = timedelta(seconds=round(figures["seconds_left"]))
    return f"{figures['step']}/{figures['steps']}, {left} left"


@contextmanager
def _pipes_session(context: StepContext, exchange: Path) -> Iterator[dg.PipesSession]:
    """A session whose messages go through the folder `exchange`, which lasts as long as it."""
    exchange.mkdir(parents=True, exist_ok=True)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=dg.PreviewWarning),  # Pipes' own.
            dg.open_pipes_session(
                context,
                dg.PipesEnvContextInjector(),
                dg.PipesFileMessageReader(str(exchange / "messages")),
            ) as session,
        ):
            yield session
    finally:
        shutil.rmtree(exchange, ignore_errors=True)


@contextmanager
def _trainer_process(
    launcher: list[str], exchange: Path, root: Path, catalog: str
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start the trainer. When the block ends, tell it to stop, and wait while it saves."""
    heartbeat = exchange / trainer.HEARTBEAT_FILE
    heartbeat.write_text("0")
    command = [*launcher, sys.executable, "-P", "-m", trainer.__name__, str(exchange)]
    environment = {**os.environ, trainer.CATALOG_VARIABLE: catalog}
    try:
        # Standard output is for `--json` alone, whatever a launcher or a user's model prints.
        process = subprocess.Popen(
            command, cwd=root, env=environment, stdin=subprocess.DEVNULL, stdout=2
        )
    except OSError as error:
        raise WxError(
            f"{command[0]!r} cannot be started ({error.strerror}). Check `training.launcher`."
        ) from error
    try:
        yield process
    finally:
        heartbeat.unlink(missing_ok=True)
        _wait_or_kill(process)


def _ui_is_alive() -> bool:
    """Whether the `wx ui` that launched this run, if one did, is still there.

    Dagster lets a run go on when its server ends, where nobody could stop it.
    """
    try:
        os.kill(int(os.environ.get("WX_UI_PROCESS", os.getpid())), 0)
    except ProcessLookupError:
        return False
    return True


def _wait_or_kill(process: "subprocess.Popen[bytes]") -> None:
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(trainer.TIME_TO_SAVE)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
    finally:
        process.terminate()  # After a second Ctrl-C. The trainer still saves.
