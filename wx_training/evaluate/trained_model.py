"""Loading a run's checkpoint as a model that forecasts in physical units."""

from collections.abc import Callable
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.pins import pin_of
from wx_catalog.artifacts.runs import lineage
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.training import TrainingSettings
from wx_training.model.description import ModelDescription
from wx_training.model.forecast_model import PUBLIC_STATISTICS, ForecastModel
from wx_training.model.model_file import write_model
from wx_training.model.repeatable import repeatable_jit
from wx_training.train.channel_roles import ChannelRoles
from wx_training.train.checkpoints import load_chosen, weight_names
from wx_training.train.forecaster import Forecaster, shift_history


class TrainedModel:
    """A run's model with the weights of one checkpoint: "last", "best" or the number of a step.

    `ds` and `settings` are those that it was trained with, and `facts` those of the checkpoint.
    `warn` shows a warning to the user.
    """

    def __init__(
        self, folder: DatasetFolder, run: str, choice: str, warn: Callable[[str], None]
    ) -> None:
        self.run = run
        self.warn = warn
        self.ds = Dataset(folder, pin_of(folder, run)["version"])
        checkpoint = load_chosen(folder.run(run), choice, warn)
        self.facts = checkpoint.facts
        self.settings = TrainingSettings.from_record(self.facts["settings"])
        # A forecast needs no loss, so a loss of the user's own need not be there to import.
        self._forecaster = Forecaster(self.ds, self.settings.model_copy(update={"loss": "mse"}))
        checkpoint.params_like(self._forecaster.params)  # Only to refuse weights that do not fit.
        self._weights = checkpoint.params
        self._weight_names = weight_names(self._forecaster.params)
        self._compiled_step = repeatable_jit(self._step)
        self.description = self._describe()

    def step(self, history: Any, forcings: Any, truth: Any, draw: Any) -> tuple[Any, Any]:
        """The model's `Step`: one time step of a batch."""
        return self._compiled_step(self._weights_on_device, history, forcings, truth, draw)

    def lineage(self) -> dict[str, Any]:
        """Trace these weights back to their source files, as `wx lineage` does for a whole run."""
        trace = lineage(artifacts_of(self.ds).folder, self.run)
        keys = ("step", "params_hash", "settings", "parent")
        del trace["scores"], trace["model"]  # They may be of other weights.
        return trace | {"checkpoint": {key: self.facts[key] for key in keys}}

    def for_users(self) -> ForecastModel:
        """The model as `load_model` gives it."""
        return ForecastModel(self.description, self.step, self.lineage())

    def export(self, path: Path) -> None:
        """Write the one file that `load_model` opens."""
        write_model(path, self.description, self._step, self._weights, self.lineage())

    def check_fits(self, other: Dataset, advice: str) -> None:
        """Refuse another version of the dataset that the model cannot take. It may have more."""
        ours, theirs = artifacts_of(self.ds).store, artifacts_of(other).store
        units = dict(zip(other.channels, other.units, strict=True))
        changes = []
        for channel, own_units in zip(self.ds.channels, self.ds.units, strict=True):
            if channel not in units:
                changes.append(f"it lacks {channel!r}")
            elif units[channel] != own_units:
                changes.append(f"it has {channel!r} in {units[channel]!r}, not {own_units!r}")
        if theirs.grid.digest != ours.grid.digest:
            changes.append(f"its grid is {theirs.grid}, not {ours.grid}")
        if theirs.times.step != ours.times.step:
            changes.append(f"its step is {theirs.times.duration()}, not {ours.times.duration()}")
        if changes:
            raise WxError(
                f"Version {other.version} differs from run {self.run!r}'s {self.ds.version}: "
                f"{listing(changes, 4)}. {advice}"
            )

    @cached_property
    def _weights_on_device(self) -> Any:
        return jax.device_put(self._weights)

    def _step(
        self, weights: dict[str, Any], history: Any, forcings: Any, truth: Any, draw: Any
    ) -> tuple[jax.Array, jax.Array]:
        structure = jax.tree.structure(self._forecaster.params)
        params = jax.tree.unflatten(structure, [weights[name] for name in self._weight_names])
        keys = jax.vmap(_random_key)(draw) if self.settings.members > 1 else None
        normalizer = self.description.normalizer
        for_each_window = jax.vmap(self._forecaster.step, (None, 0, 0, 0, 0))
        state = for_each_window(params, history, forcings, normalizer.forward(truth), keys)
        physical = normalizer.backward(state)
        return shift_history(history, state), physical[:, self._forecaster.predicted]

    def _describe(self) -> ModelDescription:
        ds, settings = self.ds, self.settings
        store, stats = artifacts_of(ds).store, artifacts_of(ds).stats
        roles = ChannelRoles(ds, settings)
        statistics = (*PUBLIC_STATISTICS, "offset", "scale")
        return ModelDescription(
            channels=list(ds.channels),
            units=list(ds.units),
            seen=list(compress(ds.channels, ~roles.is_output_only)),
            predicted=list(compress(ds.channels, ~roles.is_input_only)),
            history=settings.history,
            step=store.times.step,
            calendar=store.times.calendar,
            forcings=settings.forcings,
            members=settings.members,
            seed=settings.seed,
            methods=stats.methods,
            params_hash=self.facts["params_hash"],
            dataset_version=ds.version,
            grid=store.grid,
            interior=self._forecaster.interior,
            statistics={name: np.asarray(stats.values[name]) for name in statistics},
            static=store.static(),
        )


def _random_key(numbers: jax.Array) -> jax.Array:
    key = jax.random.key(0)
    for number in numbers:
        key = jax.random.fold_in(key, number)
    return key
