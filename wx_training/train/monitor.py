"""How a training reports to whatever launched it, and learns that it should stop."""

import signal
import sys
import threading
from typing import Any


class TrainingMonitor:
    """Receives the messages and progress of a training, and tells it when to stop.

    This one prints to standard error. A launcher such as Dagster overrides the methods to pass
    the messages on. Setting `stop` makes the training save a checkpoint and end.
    """

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.is_quiet = False  # Of several hosts, only the first speaks.

    def say(self, message: str) -> None:
        """Show a message to the user."""
        if not self.is_quiet:
            print(message, file=sys.stderr, flush=True)

    def warn(self, message: str) -> None:
        """Show a problem that does not end the training."""
        self.say(f"warning: {message}")

    def report(self, figures: dict[str, Any]) -> None:
        """Receive the training's progress, at each checkpoint and every few seconds between.

        `figures` holds `step`, `steps` (the one to stop at), `seconds_left`, `loss`, `saved`
        (whether a checkpoint was), `windows_per_second`, `data_wait` (a share of the time) and,
        after a validation, `val_loss`.
        """
        if figures["saved"]:
            self.say(describe_progress(figures))

    def report_scoring(self, run: str, done: int, total: int) -> None:
        """Receive the number of start times that are scored so far, after each batch of them."""

    def should_stop(self) -> bool:
        """Return whether the training has been asked to stop."""
        return self.stop.is_set()

    def stop_on_signals(self) -> None:
        """Make Ctrl-C and SIGTERM ask for a stop, instead of ending the process."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stop.set())


def describe_progress(figures: dict[str, Any]) -> str:
    """Put the figures of `TrainingMonitor.report` into one line of text."""
    parts = [f"Step {figures['step']}: loss {figures['loss']:.4f}"]
    if "val_loss" in figures:
        parts.append(f"validation {figures['val_loss']:.4f}")
    parts.append(f"{figures['windows_per_second']:.0f} windows/s")
    parts.append(f"waited {figures['data_wait']:.1%} for data")
    if figures["saved"]:
        parts.append("checkpoint saved")
    return ", ".join(parts) + "."
