"""Finding, in files of forecasts, the fields that a dataset has too."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions, SourceConfig
from wx_assets.outside.forecast_fields import ForecastFields, GridFitting
from wx_assets.outside.source import conversion_to, fitting_rename, settings_of
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.inventory.unmatched_options import DescribedFile, unmatched_option_warnings
from wx_assets.sources.discover import find_files
from wx_assets.sources.model.found import naming_file
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.periods import stated_periods
from wx_assets.sources.model.protocol import ForecastSteps, Piece
from wx_assets.sources.model.selection import ChannelNames, method_over_time, shifted
from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.provenance import record_of
from wx_catalog.channels import TRUE_RIM, variable_and_level
from wx_catalog.errors import WxError, listing
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.address import public_address
from wx_catalog.times import TimeAxis


class _ForecastOptions(ReadOptions):
    as_forecasts: ClassVar[bool] = True


class ForecastSource(SourceConfig):
    """A source that is read as forecasts, with all of its leads and members."""

    # What a sum covers, if its file does not say: the time since the forecast's start, or one step.
    sums: Literal["running", "step"] | None = None

    def options(self, member: Any = None) -> ReadOptions:
        return _ForecastOptions(**super().options(member).non_defaults())


class ForecastSearch:
    """Reads the headers of a source's files, and fits what they hold to a dataset.

    Attributes:
        label: The source's path, without any secret.
        fields: Those of the dataset's channels.
        true_rim: (lat, lon), where the files say that the model was given the truth.
        notes: Sentences on what is assumed or left out.
    """

    def __init__(self, source: ForecastSource, ds: Dataset) -> None:
        artifacts = artifacts_of(ds)
        settings = settings_of(ds)
        self.label = public_address(source.path)
        self.true_rim: NDArray[np.bool_] | None = None
        self._source = source
        self._times = artifacts.store.times
        self._fitting = GridFitting(artifacts.store.grid, settings)
        self._known_sums = record_of(artifacts.folder, ds.version).get("accumulated", [])
        self._remarks: list[str] = []
        self._units = dict(zip(ds.channels, ds.units, strict=True))
        for channel in np.flatnonzero(artifacts.stats.is_categorical):  # Classes have no error.
            del self._units[ds.channels[channel]]

        described = list(_described_files(source, list(self._units), settings.rename))
        pieces = [piece for _, contents in described for piece in contents.pieces]
        rename = fitting_rename(pieces, settings.rename, ds.channels) | (source.rename or {})
        rename = _names_without_slashes(ds) | rename
        self.fields: list[ForecastFields] = []
        for file, contents in described:
            with naming_file(file.label):
                self._check_refused(contents.refused, rename)
                for piece in contents.pieces:
                    self._add(file, piece, ChannelNames.of(piece, rename))
            self._remarks += contents.notes
        self._check_found(pieces, rename)
        self.notes = [f"{self.label}: {remark}." for remark in dict.fromkeys(self._remarks)]
        self.notes += [note for file, _ in described for note in file.search_notes]
        self.notes += unmatched_option_warnings(described, Selection())

    def _add(self, file: SourceFile, piece: Piece, names: ChannelNames) -> None:
        channels = [channel for channel in names.channels if channel in self._units]
        is_rim = piece.name == TRUE_RIM and piece.times is None
        if not is_rim and (not channels or piece.times is None):
            return
        subset = self._fitting.subset(piece)
        is_on_grid = same_grid(subset.grid, self._fitting.target)
        if is_rim:
            no_times = TimeAxis(np.zeros(0, np.int64))
            self._read_rim(SourceSlice(file, piece, names, subset, no_times, np.zeros(1, np.intp)))
            return

        forecasts = self._forecast_steps(piece)
        steps = np.array(piece.steps or range(len(piece.times)), np.intp)
        valid = TimeAxis(shifted(piece.times, file.options), piece.calendar)
        starts = shifted(forecasts.starts, file.options)
        kept = np.flatnonzero(valid.seconds > starts)
        if not len(kept):
            return
        source_slice = SourceSlice(file, piece, names, subset, valid, steps).at_times(kept)
        sums_from = self._sums_from(source_slice, channels[0], kept, starts[kept])
        conversions, regriddings = {}, {}
        for channel in channels:
            index = source_slice.channel_index(channel)
            if not self._is_comparable(source_slice, channel, is_on_grid, sums_from):
                continue
            units, own_units = self._units[channel], source_slice.units_of(index)
            conversions[channel] = conversion_to(units, own_units, channel, self._remarks)
            if not is_on_grid:
                method = self._fitting.method(channel, names.variable, units)
                regriddings[channel] = self._fitting.regridding(subset.grid, method)
                self._remarks.append(f"it is regridded from the grid {subset.grid} ({method})")
        if conversions:
            members = np.array(forecasts.labels)[forecasts.members[kept]]
            arrays = starts[kept], members, sums_from
            min_valid = self._fitting.min_valid
            self.fields.append(
                ForecastFields(source_slice, *arrays, conversions, regriddings, min_valid)
            )

    def _forecast_steps(self, piece: Piece) -> ForecastSteps:
        if piece.forecasts is None:
            raise WxError(
                f"{piece.name!r} has valid times, but no start and lead. Give it the axes `time`, "
                "which is the start, and `prediction_timedelta`, or name yours with `axes`"
            )
        if piece.calendar != self._times.calendar:
            raise WxError(
                f"its calendar is {piece.calendar}, but the dataset's is {self._times.calendar}. "
                "Score it on a dataset in its own"
            )
        return piece.forecasts

    def _sums_from(
        self, source_slice: SourceSlice, channel: str, kept: Any, starts: NDArray[np.int64]
    ) -> NDArray[np.int64] | None:
        """When each value's sum begins. None if it is no sum, or if it is taken as it is."""
        piece = source_slice.piece
        is_sum = method_over_time(piece, source_slice.channel_index(channel)) == "sum"
        if not (is_sum or channel in self._known_sums) or self._times.step.unit == "months":
            return None
        if channel not in self._known_sums:
            self._remarks.append(
                f"the dataset's {channel!r} is taken to be a sum over {self._times.duration()}, "
                "as `accumulate` would make it"
            )
        if self._source.sums == "running":
            return starts
        if isinstance(piece.sums_from, list):
            return shifted(np.array(piece.sums_from)[kept], source_slice.file.options)
        if piece.sums_from in ("unknown", "misplaced") and self._source.sums is None:
            raise WxError(
                f"{channel!r} is a sum over time, but the file does not say since when. Set `sums` "
                "to `running` if that is the forecast's start, or to `step`"
            )
        if self._source.sums is None:
            self._remarks.append(
                f"each {channel!r} is taken to be the sum over the {self._times.duration()} before "
                "it. If it counts from the forecast's start, set `sums: running`"
            )
        return None

    def _is_comparable(
        self, source_slice: SourceSlice, channel: str, is_on_grid: bool, sums_from: Any
    ) -> bool:
        piece, index = source_slice.piece, source_slice.channel_index(channel)
        if piece.component(index) is not None and not is_on_grid:
            self._remarks.append(
                f"{channel!r} is left out, as it points along another grid than the dataset's. "
                "Turn it to east and north first"
            )
            return False
        periods = stated_periods(piece, index)
        length, unit = self._times.step
        lengths: Any = [] if periods is None else periods.lengths
        if sums_from is None and unit == "seconds" and not np.isin(lengths, (0, length)).all():
            self._remarks.append(
                f"{channel!r} is a {method_over_time(piece, index)} over other periods than "
                f"{self._times.duration()}. Check that the dataset's is over the same"
            )
        return True

    def _read_rim(self, source_slice: SourceSlice) -> None:
        if not same_grid(source_slice.subset.grid, self._fitting.target):
            self._remarks.append("its rim holds true values, which flatter its scores")
            return
        with source_slice.file.content.opened(source_slice.file.options) as source:
            rim = source_slice.read_fields(source, slice(0, 1), [0])[0, 0] > 0
        self.true_rim = rim if self.true_rim is None else rim | self.true_rim
        self._remarks.append("the model was given true values on a rim, which is not scored")

    def _check_refused(self, refused: dict[str, str], rename: dict[str, str]) -> None:
        variables = {variable_and_level(channel)[0] for channel in self._units} | {*self._units}
        for name, cause in refused.items():
            if rename.get(name, name) in variables:
                raise WxError(f"cannot take {name!r}, because {cause}")

    def _check_found(self, pieces: list[Piece], rename: dict[str, str]) -> None:
        found = {channel for fields in self.fields for channel in fields.conversions}
        if not found:
            names = (ChannelNames.of(piece, rename).channels for piece in pieces)
            raise WxError(
                f"{self.label}: has no forecast of any of {listing(self._units)}, past lead 0. It "
                f"has {listing(dict.fromkeys(name for each in names for name in each))}. Match "
                "the names with `rename`." + "".join(f" And {text}." for text in self._remarks[:3])
            )
        lacking = [channel for channel in self._units if channel not in found]
        if lacking:
            self._remarks.append(f"it gives no forecast of {listing(lacking)}")


def _described_files(
    source: ForecastSource, channels: list[str], rename: dict[str, str]
) -> Iterator[DescribedFile]:
    """A Zarr store comes as blocks of those variables that may be the dataset's under any name."""
    names = {*channels, *(variable_and_level(channel)[0] for channel in channels)}
    names |= {name.replace("/", "_") for name in names} | {*rename}
    selection = Selection(channels=sorted(names), static=[TRUE_RIM])
    found = find_files([source], selection, Path.cwd(), excluded=set())
    with progress("Reading headers", len(found)) as advance:
        for each in found:
            file = SourceFile(
                each.label, each.options, each.content, "", "", search_notes=each.search_notes
            )
            contents = each.content.contents
            if contents is None:
                with file.opened() as opened:
                    contents = opened.describe()
            yield DescribedFile(file, contents)
            advance(1)


def _names_without_slashes(ds: Dataset) -> dict[str, str]:
    """The `rename` that undoes what NetCDF does not allow in a name."""
    names = {*ds.channels, *(variable_and_level(channel)[0] for channel in ds.channels)}
    return {name.replace("/", "_"): name for name in names if "/" in name}
