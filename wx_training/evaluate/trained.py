"""A run's checkpoint, ready to forecast in physical units."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax

from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pin_of
from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_training.train.checkpoints import load_chosen
from wx_training.train.forecaster import Forecaster, advanced

DEFAULT_LEAD_HOURS = 72


class TrainedModel:
    def __init__(
        self, folder: DatasetFolder, run: str, which: str, warn: Callable[[str], None]
    ) -> None:
        self.ds = Dataset(folder, pin_of(folder, run)["version"])
        checkpoint = load_chosen(folder.run(run), which, warn)
        self.facts = checkpoint.facts
        self.settings = TrainingSettings(**self.facts["settings"])
        self.forecaster = Forecaster(self.ds, self.settings)
        self._params = checkpoint.params_like(self.forecaster.params)
        self._start, self._step = jax.jit(self.ds.normalize), jax.jit(self._advance)

    def forecast(self, inputs: Any, leads: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
        """Each lead's (batch, channel, lat, lon), from its forcings and true state."""
        history = self._start(inputs)
        for forcings, truth in leads:
            history, state = self._step(self._params, history, forcings, truth)
            yield state

    def _advance(self, params: Any, history: Any, forcings: Any, truth: Any) -> tuple[Any, Any]:
        step = jax.vmap(self.forecaster.step, (None, 0, 0, 0))
        state = step(params, history, forcings, self.ds.normalize(truth))
        return advanced(history, state), self.ds.denormalize(state)


def lead_steps(lead_hours: float | None, step_hours: float) -> int:
    if lead_hours is None:
        return max(int(DEFAULT_LEAD_HOURS / step_hours), 1)
    if not 1 <= lead_hours / step_hours <= 100_000:
        raise WxError(f"A lead of {lead_hours:g} h is not 1 to 100,000 steps of {step_hours:g} h.")
    return int(lead_hours / step_hours)
