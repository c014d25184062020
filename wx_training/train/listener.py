"""How a training talks to whatever launched it."""

import signal
import sys
import threading
from typing import Any


class TrainingMonitor:
    """Prints to standard error, and asks for a stop once `stop` is set."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.is_quiet = False  # Of several hosts, only the first speaks.

    def say(self, message: str) -> None:
        if not self.is_quiet:
            print(message, file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        self.say(f"warning: {message}")

    def report(self, figures: dict[str, Any]) -> None:
        """Called at each checkpoint, and every few seconds between."""
        if figures["saved"]:
            self.say(describe(figures))

    def should_stop(self) -> bool:
        return self.stop.is_set()

    def stop_on_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stop.set())


def describe(figures: dict[str, Any]) -> str:
    validated = f", validation {figures['val_loss']:.4f}" if "val_loss" in figures else ""
    return (
        f"Step {figures['step']}: loss {figures['loss']:.4f}{validated}, "
        f"{figures['windows_per_second']:.0f} windows/s, waited {figures['data_wait']:.1%} for data"
        f"{', checkpoint saved' * figures['saved']}."
    )
