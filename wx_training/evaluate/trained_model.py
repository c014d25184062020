"""Loading a run's checkpoint as a model that forecasts in physical units."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pin_of
from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_training.train.checkpoints import load_chosen
from wx_training.train.forecaster import Forecaster, shift_history
from wx_training.train.optimization import repeatable_jit

DEFAULT_LEAD_HOURS = 72


class TrainedModel:
    """A run's model with the weights of one checkpoint: "last", "best" or the number of a step.

    `ds` and `settings` are those that it was trained with, and `facts` those of the checkpoint.
    `warn` shows a warning to the user.
    """

    def __init__(
        self, folder: DatasetFolder, run: str, choice: str, warn: Callable[[str], None]
    ) -> None:
        self.warn = warn
        self.ds = Dataset(folder, pin_of(folder, run)["version"])
        checkpoint = load_chosen(folder.run(run), choice, warn)
        self.facts = checkpoint.facts
        self.settings = TrainingSettings.from_record(self.facts["settings"])
        self.forecaster = Forecaster(self.ds, self.settings)
        self._params = checkpoint.params_like(self.forecaster.params)
        self._normalizer = artifacts_of(self.ds).stats.normalizer
        self._compiled_normalize = jax.jit(self._normalizer.forward)
        self._compiled_step = repeatable_jit(self._step)

    def forecast(
        self, inputs: Any, forcings: Iterable[Any], truths: Iterable[Any]
    ) -> Iterator[jax.Array]:
        """Yield the state (batch, channel, lat, lon) at each lead, in physical units.

        `inputs` is (batch, history, channel, lat, lon). `forcings` and `truths` hold an array for
        each lead. The true state gives only the rim and the input-only channels. A point grid is
        one row: see `Forecaster.as_rows`.
        """
        history = self._compiled_normalize(inputs)
        for lead_forcings, truth in zip(forcings, truths, strict=True):
            history, state = self._compiled_step(self._params, history, lead_forcings, truth)
            yield state

    def _step(
        self, params: Any, history: jax.Array, forcings: jax.Array, truth: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The next history, still normalized, and the next state in physical units."""
        for_each_window = jax.vmap(self.forecaster.step, (None, 0, 0, 0))
        state = for_each_window(params, history, forcings, self._normalizer.forward(truth))
        return shift_history(history, state), self._normalizer.backward(state)


def lead_steps(lead_hours: float | None, step_hours: float, warn: Callable[[str], None]) -> int:
    """Return the whole number of time steps in a lead, which is 72 h if none is given."""
    if lead_hours is None:
        return max(int(DEFAULT_LEAD_HOURS / step_hours), 1)
    if not 1 <= lead_hours / step_hours <= 100_000:
        raise WxError(f"A lead of {lead_hours:g} h is not 1 to 100,000 steps of {step_hours:g} h.")
    steps = round(lead_hours / step_hours)
    if not math.isclose(steps * step_hours, lead_hours):
        steps = int(lead_hours / step_hours)
        warn(
            f"A lead of {lead_hours:g} h is no whole number of steps of {step_hours:g} h, so the "
            f"longest is {steps * step_hours:g} h."
        )
    return steps
