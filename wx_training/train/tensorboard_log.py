"""A copy of a run's losses in TensorBoard's format, in the run's folder `tensorboard`."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from wx_catalog.errors import missing_extra
from wx_catalog.storage.atomic import explaining_write_faults

_FOLDER = "tensorboard"
_TAGS = ("loss", "rollout", "val_loss")  # The columns of metrics.csv after the step.


def check_tensorboard() -> None:
    """Refuse a run that could not write its log, before it starts."""
    try:
        import tensorboard.summary  # noqa: F401
    except ImportError:
        raise missing_extra("`training.tensorboard`", "tensorboard") from None


class TensorBoardLog:
    """Takes the lines of metrics.csv. It starts empty, so that no step is in it twice."""

    def __init__(self, run_dir: Path) -> None:
        from tensorboard.summary import Writer

        self._path = run_dir / _FOLDER
        shutil.rmtree(self._path, ignore_errors=True)
        with explaining_write_faults(self._path):
            self._writer = Writer(str(self._path))

    def add(self, lines: Iterable[str]) -> None:
        """Write each number in these lines."""
        with explaining_write_faults(self._path):
            for line in lines:
                step, *values = line.strip().split(",")
                for tag, value in zip(_TAGS, values, strict=True):
                    if value:
                        self._writer.add_scalar(tag, float(value), int(step))
            self._writer.flush()

    def close(self) -> None:
        """End the writer's thread."""
        self._writer.close()
