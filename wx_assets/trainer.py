"""The process that the `model` asset launches: `wx_training`, reporting through Dagster Pipes."""

import os
import signal
import threading

from dagster_pipes import open_dagster_pipes

from wx_training.artifacts.layout import DatasetFolder
from wx_training.errors import WxError
from wx_training.train.settings import TrainingSettings


def main() -> None:
    launcher, stop = os.getppid(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with open_dagster_pipes() as pipes:
        from wx_training.train.loop import train  # Slow, so after the signals are taken care of.

        try:
            result = train(
                DatasetFolder.at(*map(pipes.get_extra, ("catalog", "dataset", "output"))),
                pipes.get_extra("run"),
                TrainingSettings(**pipes.get_extra("settings")),
                version=pipes.get_extra("version"),
                log=pipes.log.info,
                should_stop=lambda: stop.is_set() or os.getppid() != launcher,
            )
        except (WxError, OSError) as error:
            pipes.report_custom_message({"error": str(error)})
        else:
            pipes.report_custom_message({"result": result})


if __name__ == "__main__":
    main()
