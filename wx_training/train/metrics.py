"""`metrics.csv`: a row for every step, once each however often a run resumes."""

import math
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from wx_catalog.errors import WxError, listing
from wx_catalog.storage.atomic import atomic_write, sync
from wx_training.train.hosts import is_first, on_host


class Metrics:
    """Losses are fetched in groups, so that the device need not wait for the host at each step."""

    def __init__(self, path: Path, step: int, last: float) -> None:
        """Drops what was logged after `step`, where the run resumes."""
        self.last = last
        self._path = path
        self._pending: list[tuple[int, Any, int, NDArray[Any]]] = []
        if is_first():
            rows = (
                path.read_bytes().splitlines(keepends=True)[1 : step + 1] if path.exists() else []
            )
            with atomic_write(path) as file:
                file.writelines([b"step,loss,rollout,val_loss\n", *rows])

    def add(self, step: int, loss: Any, rollout: int, times: NDArray[Any]) -> None:
        self._pending.append((step, loss, rollout, times))

    def flush(self, val_loss: float | None = None, *, durable: bool = False) -> None:
        """`val_loss` belongs to the last step."""
        pending, self._pending, rows = self._pending, [], []
        for step, loss, rollout, times in pending:
            self.last = float(on_host(loss))
            if not math.isfinite(self.last):
                raise not_finite(f"The loss is {self.last}", step, times)
            validated = "" if val_loss is None or step != pending[-1][0] else repr(val_loss)
            rows.append(f"{step},{self.last!r},{rollout},{validated}\n")
        if is_first():
            with self._path.open("a") as file:
                file.writelines(rows)
            if durable:
                sync(self._path)


def not_finite(what: str, step: int, times: NDArray[Any]) -> WxError:
    return WxError(
        f"{what} at step {step}, on the windows from {listing(sorted(times[:, 0]), 64)}. The last "
        "checkpoint is kept. Look at the data at those times, or start a new run with a lower "
        "`learning_rate`."
    )
