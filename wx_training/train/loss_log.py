"""Writing a run's `metrics.csv`: one row for every step, however often the run resumes."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
from numpy.typing import NDArray

from wx_catalog.errors import WxError, listing
from wx_catalog.storage.atomic import atomic_write, explaining_write_faults, sync
from wx_training.train import hosts
from wx_training.train.tensorboard_log import TensorBoardLog

_HEADER = b"step,loss,rollout,val_loss\n"


class _PendingRow(NamedTuple):
    step: int
    loss: jax.Array  # Still on the device.
    rollout: int
    times: NDArray[Any]  # Of the batch, to name if the loss is not finite.


class LossLog:
    """The log of a run's losses, which also ends the run when one is not finite.

    Losses are fetched in groups, so that the device need not wait for the host at each step.
    `last_loss` is the latest that has been fetched. Only process 0 writes the file.
    """

    def __init__(
        self, path: Path, step: int, last_loss: float, *, tensorboard: bool = False
    ) -> None:
        """Open the log at the step where the run resumes, and drop any later rows."""
        self.last_loss = last_loss
        self._path = path
        self._pending: list[_PendingRow] = []
        self._copy: TensorBoardLog | None = None
        if hosts.is_first():
            with explaining_write_faults(path), atomic_write(path) as file:
                lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
                file.writelines([_HEADER, *lines[1 : step + 1]])
            if tensorboard:
                self._copy = TensorBoardLog(path.parent)
                self._copy.add(line.decode() for line in lines[1 : step + 1])

    def add(self, step: int, loss: jax.Array, rollout: int, times: NDArray[Any]) -> None:
        """Queue a step's row, without waiting for its loss to be computed."""
        self._pending.append(_PendingRow(step, loss, rollout, times))

    def flush(self, val_loss: float | None = None, *, durable: bool = False) -> None:
        """Fetch the queued losses and append their rows. `val_loss` belongs to the last of them.

        With `durable`, the rows are on the disk when this returns.
        """
        lines = []
        for row in self._pending:
            self.last_loss = float(hosts.to_numpy(row.loss))
            if not math.isfinite(self.last_loss):
                raise divergence_error(f"The loss is {self.last_loss}", row.step, row.times)
            is_validated = val_loss is not None and row is self._pending[-1]
            validation = repr(val_loss) if is_validated else ""
            lines.append(f"{row.step},{self.last_loss!r},{row.rollout},{validation}\n")
        self._pending.clear()
        if hosts.is_first():
            with explaining_write_faults(self._path):
                self._append(lines)
                if durable:
                    sync(self._path)
        if self._copy is not None:
            self._copy.add(lines)

    def close(self) -> None:
        """End the copy for TensorBoard, if there is one."""
        if self._copy is not None:
            self._copy.close()

    def _append(self, lines: list[str]) -> None:
        """Append all of the lines or none, as half of a number would read as another number."""
        size = self._path.stat().st_size
        try:
            with self._path.open("a") as file:
                file.writelines(lines)
        except BaseException:
            os.truncate(self._path, size)
            raise


def divergence_error(problem: str, step: int, times: NDArray[Any]) -> WxError:
    """Make the error for a loss or weights that are not finite, naming the batch's `times`."""
    starts = listing(sorted(times[:, 0]), 64)
    return WxError(
        f"{problem} at step {step}, on the windows from {starts}. The last "
        "checkpoint is kept. Look at the data at those times, or start a new run with a lower "
        "`learning_rate`."
    )
