"""`metrics.csv`: the loss of every step, once each however often a run resumes."""

import math
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from wx_training.artifacts.files import atomic_write, sync
from wx_training.errors import WxError, listing


class LossLog:
    """Losses are fetched in groups, so that the device need not wait for the host at each step."""

    def __init__(self, path: Path, step: int, last: float) -> None:
        """Drops what was logged after `step`, where the run resumes."""
        self.last = last
        self._path = path
        self._pending: list[tuple[int, Any, NDArray[Any]]] = []
        rows = path.read_bytes().splitlines(keepends=True)[1 : step + 1] if path.exists() else []
        with atomic_write(path) as file:
            file.writelines([b"step,loss\n", *rows])

    def add(self, step: int, loss: Any, times: NDArray[Any]) -> None:
        self._pending.append((step, loss, times))

    def flush(self, *, durable: bool = False) -> None:
        pending, self._pending = self._pending, []
        with self._path.open("a") as file:
            for step, loss, times in pending:
                self.last = float(loss)
                if not math.isfinite(self.last):
                    raise WxError(
                        f"The loss is {self.last} at step {step}, on the windows from "
                        f"{listing(times[:, 0])}. The last checkpoint is kept. Look at the data at "
                        "those times, or start a new run with a lower `learning_rate`."
                    )
                file.write(f"{step},{self.last!r}\n")
        if durable:
            sync(self._path)
