"""The process that the assets `model` and `scores` launch. It trains or scores with `wx_training`,
and reports back through Dagster Pipes. `supervisor.py` is the other side."""

import json
import math
import os
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dagster_pipes import PipesContext, open_dagster_pipes

from wx_catalog.artifacts.remote_folder import open_folder
from wx_catalog.errors import WxError
from wx_catalog.runtime.progress import forward_progress
from wx_catalog.settings.training import TrainingSettings
from wx_training.train.monitor import TrainingMonitor, describe_progress

REQUEST_FILE = "request.json"
HEARTBEAT_FILE = "heartbeat"
CATALOG_VARIABLE = "WX_TRAINER_CATALOG"  # Its whole address, whose secrets go into no file.
TIME_TO_SAVE = 300  # Seconds that a stopped trainer gets to write its checkpoint.
_SECONDS_BETWEEN_MESSAGES = 3
_LONGEST_SILENCE = 60  # Seconds without a heartbeat after which the launching run counts as dead.


class _PipesMonitor(TrainingMonitor):
    """Sends a training's messages to Dagster. On all hosts but the first, it has no `pipes`."""

    pipes: PipesContext | None = None
    _scoring_sent_at = -math.inf

    def say(self, message: str) -> None:
        if self.pipes:
            self.pipes.log.info(message)

    def warn(self, message: str) -> None:
        if self.pipes:
            self.pipes.log.warning(message)
            print(f"warning: {message}", file=sys.stderr)

    def report(self, figures: dict[str, Any]) -> None:
        self.say(describe_progress(figures))
        self.send(figures=figures)

    def report_scoring(self, run: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._scoring_sent_at > _SECONDS_BETWEEN_MESSAGES:
            self._scoring_sent_at = time.monotonic()
            self.say(f"Run {run}: scored {done} of {total} start times.")
            self.send(scoring={"run": run, "done": done, "total": total})

    def send(self, **message: Any) -> None:
        if self.pipes:
            self.pipes.report_custom_message(message)


def main() -> None:
    """Carry out the request in the folder that the first argument names."""
    exchange = Path(sys.argv[1])
    monitor = _PipesMonitor()
    monitor.stop_on_signals()
    arguments = (exchange / HEARTBEAT_FILE, monitor.stop)
    threading.Thread(target=_stop_with_supervisor, args=arguments, daemon=True).start()
    request = json.loads((exchange / REQUEST_FILE).read_text())
    os.chdir(request["root"])
    from wx_training.train import hosts  # Slow, so after the signals are taken care of.

    if request["action"] == "train":
        hosts.join()
    elif not hosts.is_first_task():  # Scoring takes one process.
        return
    with ExitStack() as stack:
        if hosts.is_first():
            os.environ.update(request["pipes"])
            monitor.pipes = stack.enter_context(open_dagster_pipes())
            if request["send_progress"]:
                forward_progress(lambda *bar: monitor.send(progress=bar))
        try:
            monitor.send(result=_train_or_score(request, monitor))
        except (WxError, OSError) as error:
            monitor.send(error=str(error))


def _train_or_score(request: dict[str, Any], monitor: TrainingMonitor) -> dict[str, Any]:
    folder = open_folder(
        os.environ.get(CATALOG_VARIABLE, request["catalog"]),
        request["dataset"],
        request["output"],
        cache=request["cache"],
        cache_limit=request["cache_limit"],
    )
    if request["action"] == "evaluate":
        from wx_training.evaluate.evaluation import evaluate

        result = evaluate(folder, request["run"], monitor, **request["options"])
        return {key: value for key, value in result.items() if key != "spectra"}  # They are long.
    if request["action"] == "compare":
        from wx_training.evaluate.comparing import compare

        return compare(folder, request["runs"], monitor, **request["options"])
    from wx_training.train.run import train

    settings = TrainingSettings(**request["settings"])
    return train(
        folder, request["run"], settings, monitor, request["version"], request["overrides"]
    )


def _stop_with_supervisor(heartbeat: Path, stop: threading.Event) -> None:
    """Ask for a stop once the supervisor is gone. End the process even if stopping hangs."""
    _wait_while_supervised(heartbeat, stop)
    stop.set()
    time.sleep(TIME_TO_SAVE)
    os._exit(1)


def _wait_while_supervised(heartbeat: Path, stop: threading.Event) -> None:
    parent = os.getppid()
    last_beat = None
    last_beat_at = time.monotonic()
    while not stop.wait(0.2):
        if os.getppid() != parent or time.monotonic() - last_beat_at >= _LONGEST_SILENCE:
            return
        try:
            beat = heartbeat.read_bytes()
        except FileNotFoundError:
            return
        except OSError:  # A shared file system may fail for a moment.
            continue
        if beat != last_beat:
            last_beat = beat
            last_beat_at = time.monotonic()


if __name__ == "__main__":
    main()
