"""The process that `model` and `scores` launch: `wx_training`, reporting through Dagster Pipes."""

import json
import os
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from dagster_pipes import open_dagster_pipes

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_training.train.listener import TrainingMonitor, describe

TIME_TO_SAVE = 300  # Seconds that a stopped trainer gets to write its checkpoint.
_SILENCE = 60  # Seconds without a heartbeat after which the launching run counts as dead.


class _PipesListener(TrainingMonitor):
    pipes: Any = None

    def say(self, message: str) -> None:
        if self.pipes:
            self.pipes.log.info(message)

    def warn(self, message: str) -> None:
        if self.pipes:
            self.pipes.log.warning(message)
            print(f"warning: {message}", file=sys.stderr)

    def report(self, figures: dict[str, Any]) -> None:
        self.say(describe(figures))
        self.send(figures=figures)

    def send(self, **message: Any) -> None:
        if self.pipes:
            self.pipes.report_custom_message(message)


def _follow(heartbeat: Path, stop: threading.Event) -> None:
    """Stop when told to, or when the launcher is gone. End even if stopping hangs."""
    parent, last, heard = os.getppid(), None, time.monotonic()
    while not stop.wait(0.2) and os.getppid() == parent and time.monotonic() - heard < _SILENCE:
        try:
            if (beat := heartbeat.read_bytes()) != last:
                last, heard = beat, time.monotonic()
        except FileNotFoundError:
            break
        except OSError:
            continue
    stop.set()
    time.sleep(TIME_TO_SAVE)
    os._exit(1)


def _work(order: dict[str, Any], listener: TrainingMonitor) -> dict[str, Any]:
    folder = DatasetFolder.at(order["catalog"], order["dataset"], order["output"])
    if order["action"] == "evaluate":
        from wx_training.evaluate.scores import evaluate

        return evaluate(folder, order["run"], listener, **order["options"])
    from wx_training.train.run import train

    settings = TrainingSettings(**order["settings"])
    return train(folder, order["run"], settings, listener, order["version"])


def main() -> None:
    place, listener = Path(sys.argv[1]), _PipesListener()
    listener.stop_on_signals()
    threading.Thread(target=_follow, args=(place / "heartbeat", listener.stop), daemon=True).start()
    order = json.loads((place / "order.json").read_text())
    os.chdir(order["root"])
    from wx_training.train import hosts  # Slow, so after the signals are taken care of.

    if order["action"] == "train":
        hosts.join()
    elif not hosts.is_first_task():  # Scoring takes one process.
        return
    with ExitStack() as stack:
        if hosts.is_first():
            os.environ.update(order["pipes"])
            listener.pipes = stack.enter_context(open_dagster_pipes())
        try:
            listener.send(result=_work(order, listener))
        except (WxError, OSError) as error:
            listener.send(error=str(error))


if __name__ == "__main__":
    main()
