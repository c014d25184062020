"""Reading an analysis from outside the archive, as a forecast's initial state.

The few times that are needed go through the first stages of a build, into a temporary catalog. So
they are derived, accumulated and regridded just as the dataset's own sources were.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.project import LoadedProject
from wx_assets.config.regrid import BorrowedGrid
from wx_assets.config.schema import DatasetConfig, ExecutorConfig
from wx_assets.config.selection import Selection
from wx_assets.config.sources import SourceConfig
from wx_assets.outside.forecast_fields import regrid_settings
from wx_assets.outside.source import conversion_to, fitting_rename, settings_of
from wx_assets.pipeline.assembly.assemble import assemble
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inventory.fingerprints import fingerprint
from wx_assets.pipeline.inventory.inventory import SourceInventory, take_inventory
from wx_assets.pipeline.store.zarr_store import build_store
from wx_assets.sources.discover import find_files
from wx_assets.sources.model.found import naming_file
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.selection import ChannelNames
from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.store import Store
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import WxError, listing
from wx_catalog.storage.address import public_address
from wx_catalog.times import DAY, TimeAxis


@dataclass(frozen=True)
class Analysis:
    """States on a dataset's grid, and in its units."""

    label: str
    times: TimeAxis
    channels: list[str]
    values: NDArray[np.float32]  # (time, channel, lat, lon)
    notes: list[str]  # What was assumed or changed in reading them.

    def read(self, frames: Sequence[int], channels: Sequence[str]) -> NDArray[np.float32]:
        """Return some times and channels."""
        return self.values[np.ix_(frames, [self.channels.index(name) for name in channels])]


def read_analysis(
    project: LoadedProject,
    ds: Dataset,
    source: SourceConfig,
    channels: list[str],
    time: Any,
    steps_around: tuple[int, int],
) -> Analysis:
    """Read `channels` at `time`, or else at the source's last, and so many steps before and after.

    `ds` gives the settings to read them with, and the grid and the units to bring them to.
    """
    with tempfile.TemporaryDirectory(prefix="wx-analysis-") as scratch:
        folder = DatasetFolder(Path(scratch), ds.name)
        context = BuildContext.for_building(folder, ExecutorConfig(workers=1))
        reader = _AnalysisReader(project, ds, source, context)
        config = reader.settings_for(channels, time, steps_around)
        return reader.read(config)


class _AnalysisReader:
    def __init__(
        self, project: LoadedProject, ds: Dataset, source: SourceConfig, context: BuildContext
    ) -> None:
        self._project = project
        self._ds = ds
        self._source = source
        self._context = context
        self._label = public_address(source.path)
        self._target = artifacts_of(ds).store
        self._remarks: list[str] = []

    def settings_for(
        self, channels: list[str], time: Any, steps_around: tuple[int, int]
    ) -> DatasetConfig:
        """The dataset's settings, as far as they fit the source, for only what is needed."""
        own = settings_of(self._ds)
        inventory = self._inventory(Selection())
        pieces = [each.piece for each in inventory.source_slices]
        rename = fitting_rename(pieces, own.rename, [*channels, *own.formula_inputs])
        offered = set()
        for piece in pieces:
            offered.update(ChannelNames.of(piece, rename | (self._source.rename or {})).channels)
        derive = self._formulas(own, channels, offered)
        used = {*channels, *(name for entry in derive.values() for name in entry.input_names)}
        used |= {variable_and_level(name)[0] for name in used} | {*derive}
        changes: dict[str, Any] = {
            "source": [self._source],
            "channels": channels,
            "static": [],
            "period": None,
            "member": None,
            "rename": rename,
            "derive": derive,
            "step": own.step or self._step_if_other(inventory),
        }
        for name in ("convert", "accumulate", "hold"):
            entries = getattr(own, name).items()
            changes[name] = {
                key: value for key, value in entries if {key, variable_and_level(key)[0]} & used
            }
        config = self._on_target_grid(own.model_copy(update=changes))
        times = assemble(self._inventory(config), config, self._project).times
        return config.model_copy(update={"period": self._period(times, time, steps_around)})

    def read(self, config: DatasetConfig) -> Analysis:
        """Build a store with these settings, and take all of it."""
        found = find_files(config.source, config, Path.cwd(), excluded=set())
        fingerprints, files = fingerprint(self._context, found, "stat")
        version = fingerprints.artifact.version
        stage, origins = build_store(
            self._context, self._project, version, files, config, refill_pool=False
        )
        store = Store(stage.artifact)
        values = store.read(range(len(store.times)), range(len(store.channels)))
        for number, channel in enumerate(store.channels):
            units = self._ds.units[self._ds.channels.index(channel)]
            with naming_file(self._label):
                change = conversion_to(units, origins.units[number], channel, self._remarks)
            change.apply(values[:, number])
        self._note_new_gaps(store.channels, values)
        notes = [f"{self._label}: {remark}." for remark in self._remarks]
        notes += [note for note in stage.warnings if "its source" in note or "`source`" in note]
        return Analysis(self._label, store.times, list(store.channels), values, notes)

    def _inventory(self, selection: Selection) -> SourceInventory:
        found = find_files([self._source], None, Path.cwd(), excluded=set())
        _, files = fingerprint(self._context, found, "stat")
        return take_inventory(self._context, files, selection)

    def _formulas(
        self, own: DatasetConfig, channels: list[str], offered: set[str]
    ) -> dict[str, Any]:
        """The entries of `derive` that lead to the channels, but for what the source has ready."""
        variables = {variable_and_level(name)[0] for name in offered}
        derive = {}
        wanted = list(channels)
        lacking: list[str] = []
        while wanted:
            channel = wanted.pop()
            name = channel if channel in own.derive else variable_and_level(channel)[0]
            entry = own.derive.get(name)
            is_offered = channel in offered or channel in variables
            if entry is None and not is_offered and channel in channels:
                lacking.insert(0, channel)
            if entry is None or name in derive:
                continue
            if name in entry.input_names:  # The formula replaces the field that it reads.
                self._remarks.append(f"its {name!r} goes through the dataset's formula for that")
            elif is_offered:
                continue
            derive[name] = entry
            wanted += entry.input_names
        if lacking:
            raise WxError(
                f"{self._label}: has no {listing(lacking)}, which the model needs. It has "
                f"{listing(sorted(offered))}. Add what lacks, or match the names with `rename`."
            )
        return {name: entry for name, entry in own.derive.items() if name in derive}

    def _step_if_other(self, inventory: SourceInventory) -> str | None:
        """The dataset's step as a setting, if the source has more times than that."""
        length, unit = self._target.times.step
        times = [each.times.seconds for each in inventory.source_slices]
        gaps = np.diff(np.unique(np.concatenate(times)))
        return f"{length}s" if unit == "seconds" and (gaps < length).any() else None

    def _on_target_grid(self, config: DatasetConfig) -> DatasetConfig:
        """The settings as they are if they give the dataset's grid, or else with a regridding."""
        grid = self._target.grid
        try:
            if same_grid(assemble(self._inventory(config), config, self._project).grid, grid):
                return config
        except WxError:  # If the grid is not the cause, it comes again below.
            pass
        to = BorrowedGrid(dataset=self._ds.name)
        update = {"to": to, "poles": True, "order": "ring"}
        regrid = regrid_settings(grid, config).model_copy(update=update)
        config = config.model_copy(update={"regrid": regrid, "region": None, "coarsen": 1})
        reached = assemble(self._inventory(config), config, self._project).grid
        if not same_grid(reached, grid):
            raise WxError(
                f"{self._label}: on the grid of {self._ds.name} as it is now, it gives only "
                f"{reached}, but the model needs {grid}. Give an analysis that covers that."
            )
        self._remarks.append(f"it is regridded to the model's grid ({regrid.method})")
        return config

    def _period(self, times: TimeAxis, time: Any, steps_around: tuple[int, int]) -> Any:
        """The setting `period` for the steps around a time, or around the nearest to it."""
        if times.calendar != self._target.times.calendar:
            raise WxError(
                f"{self._label}: its calendar is {times.calendar}, but the model was trained in "
                f"{self._target.times.calendar}. Give an analysis in that one."
            )
        wanted = times.seconds[-1] if time is None else times.parse(time)
        start = times.seconds[np.abs(times.seconds - wanted).argmin()]
        length, unit = self._target.times.step
        step = length * (31 * DAY if unit == "months" else 1)
        before, after = steps_around
        # With the time before, a gap shows as one, and not as the start of the data.
        first = max(np.searchsorted(times.seconds, start - before * step, "right") - 1, 0)
        last = np.searchsorted(times.seconds, start + after * step, "right") - 1
        return Selection.model_validate({"period": [times.iso(first), times.iso(last)]}).period

    def _note_new_gaps(self, channels: Sequence[str], values: NDArray[np.float32]) -> None:
        in_dataset = self._target.missing()[[self._ds.channels.index(name) for name in channels]]
        counts = (np.isnan(values).any(0) & ~in_dataset).sum((1, 2))
        gaps = [f"{channels[at]} at {counts[at]:,}" for at in np.flatnonzero(counts).tolist()]
        if gaps:
            self._remarks.append(
                f"it lacks values at points where the dataset has them ({listing(gaps, 4)}), and "
                "so will the forecast"
            )
