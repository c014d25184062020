"""Running the trainer through Dagster Pipes, perhaps on other nodes, and never leaving it behind.

Launchers treat signals in their own ways, so the trainer is steered through a file instead: it goes
on while that file keeps changing.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.defs.trainer import TIME_TO_SAVE
from wx_catalog.errors import WxError

_BEAT = 0.5  # Seconds.


def supervise(
    context: dg.AssetExecutionContext, project: Project, launcher: list[str], order: dict[str, Any]
) -> Generator[dict[str, Any], None, dict[str, Any]]:
    """Yields the trainer's figures as they come, and returns its result."""
    place = project.output / "dagster" / "pipes" / f"{context.run.run_id}-{order['action']}"
    place.mkdir(parents=True, exist_ok=True)
    (heartbeat := place / "heartbeat").write_text("0")
    order = order | {
        "root": str(project.root),
        "catalog": str(project.catalog),
        "output": str(project.output),
    }
    try:
        with (
            warnings.catch_warnings(action="ignore", category=dg.PreviewWarning),  # Pipes' own.
            dg.open_pipes_session(
                context,
                dg.PipesEnvContextInjector(),
                dg.PipesFileMessageReader(str(place / "messages")),
            ) as session,
        ):
            # In a file, because a launcher such as ssh drops quoting and the environment.
            order |= {"pipes": dict(session.get_bootstrap_env_vars())}
            (place / "order.json").write_text(json.dumps(order))
            process, seen = _start(launcher, place, project.root), 0
            try:
                while process.poll() is None and _ui_is_alive():
                    heartbeat.write_text(str(time.time()))
                    for message in (messages := session.get_custom_messages())[seen:]:
                        yield from [message["figures"]] if "figures" in message else ()
                    seen = len(messages)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_BEAT)
            finally:
                heartbeat.unlink(missing_ok=True)
                _wait_or_kill(process)
    finally:
        shutil.rmtree(place, ignore_errors=True)
    last: Any = next((m for m in session.get_custom_messages() if "figures" not in m), {})
    if "result" not in last:
        raise WxError(
            last.get("error")
            or f"The trainer ended with code {process.returncode}: see its standard error. If it "
            "ran out of memory, lower `batch_size` in a new run. Otherwise launch it again."
        )
    return last["result"]


def _start(launcher: list[str], place: Path, root: Path) -> "subprocess.Popen[bytes]":
    command = [*launcher, sys.executable, "-P", "-m", "wx_assets.defs.trainer", str(place)]
    try:
        # Standard output is for `--json` alone, whatever a launcher or a user's model prints.
        return subprocess.Popen(command, cwd=root, stdin=subprocess.DEVNULL, stdout=2)
    except OSError as error:
        raise WxError(
            f"{command[0]!r} cannot be started ({error.strerror}). Check `training.launcher`."
        ) from error


def _ui_is_alive() -> bool:
    """Dagster lets a run go on when its server ends, where nobody could stop it."""
    try:
        os.kill(int(os.environ.get("WX_UI_PROCESS", os.getpid())), 0)
    except ProcessLookupError:
        return False
    return True


def _wait_or_kill(process: "subprocess.Popen[bytes]") -> None:
    try:
        for stop, patience in ((process.terminate, TIME_TO_SAVE), (process.kill, 30)):
            with suppress(subprocess.TimeoutExpired):
                process.wait(patience)
            stop()
    finally:
        process.terminate()  # After a second Ctrl-C. The trainer still saves.
