"""`ForecastFiles`: anyone's forecasts, read a few at a time for `wx evaluate --forecasts`.

A *forecast* here is one start and one valid time. With a member, it has a *key*: the forecast's
number times the number of members, plus the member's.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.outside.forecast_fields import ForecastFields
from wx_assets.outside.forecast_search import ForecastSearch, ForecastSource
from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.training import MAX_MEMBERS
from wx_catalog.times import TimeAxis

Indices = NDArray[np.intp]
Seconds = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class _FieldIndex:
    """Where each field lies, of some channels that are always in the same pieces."""

    channels: tuple[str, ...]
    pieces: list[ForecastFields]
    keys: Indices  # Ascending. The other arrays have an entry for each.
    piece_numbers: Indices
    times: Indices  # Within the piece.
    sums_from: Seconds | None

    def places(self, keys: Indices) -> Indices:
        """The entry of each key, or -1."""
        return _places(self.keys, keys)


class ForecastFiles:
    """The forecasts in a source's files, on a dataset's grid and in its units.

    Its attributes are those of `wx_training`'s protocol `GivenForecasts`.
    """

    def __init__(self, source: ForecastSource, ds: Dataset) -> None:
        search = ForecastSearch(source, ds)
        store = artifacts_of(ds).store
        self.label, self.notes, self.true_rim = search.label, search.notes, search.true_rim
        self._shape = store.grid.shape
        self._step = store.times.step.length
        self._calendar = store.times.calendar
        self._members = self._all_members(search.fields)
        self.members = len(self._members)

        self._all_starts = _distinct([each.starts for each in search.fields])
        self._all_valid = _distinct([each.source_slice.times.seconds for each in search.fields])
        codes = [self._code(each.starts, each.source_slice.times.seconds) for each in search.fields]
        self._codes = _distinct(codes)
        start_numbers, valid_numbers = np.divmod(self._codes, len(self._all_valid))
        self.starts: Seconds = self._all_starts[start_numbers]
        self.valid: Seconds = self._all_valid[valid_numbers]

        by_channels: dict[tuple[str, ...], list[ForecastFields]] = defaultdict(list)
        for each in search.fields:
            by_channels[tuple(each.conversions)].append(each)
        self._indexes = [self._index(*group) for group in by_channels.items()]
        found = {channel for index in self._indexes for channel in index.channels}
        self.channels = [channel for channel in ds.channels if channel in found]
        for channel in self.channels:
            self._check_each_once(channel)

    def read(self, forecasts: Indices, channels: Sequence[str]) -> NDArray[np.float32]:
        """Return (forecast, member, channel, lat, lon), with NaN for what is not there."""
        keys = (forecasts[:, None] * self.members + np.arange(self.members)).ravel()
        values = np.full((len(keys), len(channels), *self._shape), np.nan, np.float32)
        for index in self._indexes:
            wanted = [channel for channel in channels if channel in index.channels]
            places = index.places(keys)
            rows = np.flatnonzero(places >= 0)
            if wanted and len(rows):
                fields = self._read(index, places[rows], wanted)
                if index.sums_from is not None:
                    self._make_sums_over_step(index, places[rows], wanted, fields)
                columns = np.array([channels.index(channel) for channel in wanted])
                values[np.ix_(rows, columns)] = fields
        return values.reshape(len(forecasts), self.members, *values.shape[1:])

    def _read(
        self, index: _FieldIndex, places: Indices, channels: list[str]
    ) -> NDArray[np.float32]:
        """The fields (place, channel, lat, lon) as the files have them, or NaN at a place of -1."""
        values = np.full((len(places), len(channels), *self._shape), np.nan, np.float32)
        numbers = np.where(places >= 0, index.piece_numbers[places], -1)
        for number in np.unique(numbers[numbers >= 0]):
            piece = index.pieces[number]
            rows = np.flatnonzero(numbers == number)
            times, repeats = np.unique(index.times[places[rows]], return_inverse=True)
            with piece.source_slice.file.opened() as source:
                values[rows] = piece.read(source, times, channels, self._shape)[repeats]
        return values

    def _make_sums_over_step(
        self, index: _FieldIndex, places: Indices, channels: list[str], totals: NDArray[np.float32]
    ) -> None:
        """Turn sums over any periods into those over the dataset's step, in place.

        From a running total, the total one step earlier is subtracted. To a shorter sum, those
        before it are added. Without such a field, the result is NaN.
        """
        sums_from: Any = index.sums_from
        forecasts, members = np.divmod(index.keys[places], self.members)
        step_starts = self.valid[forecasts] - self._step
        reached = sums_from[places]
        while len(rows := np.flatnonzero(reached != step_starts)):
            is_running = reached[rows] < step_starts[rows]
            ends = np.where(is_running, step_starts[rows], reached[rows])
            other = index.places(self._keys(self.starts[forecasts[rows]], ends, members[rows]))
            begins = sums_from[other]
            fits = (other >= 0) & np.where(is_running, begins == reached[rows], begins < ends)
            signs = np.where(is_running, -1, 1)[:, None, None, None]
            totals[rows] += signs * self._read(index, np.where(fits, other, -1), channels)
            reached[rows] = np.where(fits & ~is_running, begins, step_starts[rows])

    def _all_members(self, fields: list[ForecastFields]) -> NDArray[np.str_]:
        members = _distinct([each.members for each in fields])
        if len(members) > 1 and "" in members:
            alone = next(each for each in fields if "" in each.members).source_slice
            raise WxError(
                f"{alone.file.label}: has {alone.piece.name!r} without a member, beside fields of "
                f"the members {listing(members[1:], 4)}. Score the two kinds apart."
            )
        if len(members) > MAX_MEMBERS:
            raise WxError(
                f"{self.label}: has {len(members):,} members, over the limit of {MAX_MEMBERS:,}. "
                "Write fewer to a file of their own."
            )
        return members

    def _code(self, starts: Seconds, valid: Seconds) -> Indices:
        """A number for each pair of times, which sorts by the start. -1 for an unknown time."""
        start_numbers = _places(self._all_starts, starts)
        valid_numbers = _places(self._all_valid, valid)
        codes = start_numbers * len(self._all_valid) + valid_numbers
        return np.where(np.minimum(start_numbers, valid_numbers) >= 0, codes, -1)

    def _keys(self, starts: Seconds, valid: Seconds, members: Indices) -> Indices:
        """Negative for a forecast that no file has."""
        return _places(self._codes, self._code(starts, valid)) * self.members + members

    def _index(self, channels: tuple[str, ...], pieces: list[ForecastFields]) -> _FieldIndex:
        keys, sums_from = [], []
        for piece in pieces:
            valid = piece.source_slice.times.seconds
            keys.append(self._keys(piece.starts, valid, _places(self._members, piece.members)))
            sums_from.append(valid - self._step if piece.sums_from is None else piece.sums_from)
        lengths = [len(of_piece) for of_piece in keys]
        order = np.argsort(np.concatenate(keys), kind="stable")
        has_sums = any(piece.sums_from is not None for piece in pieces)
        return _FieldIndex(
            channels,
            pieces,
            keys=np.concatenate(keys)[order],
            piece_numbers=np.repeat(np.arange(len(pieces)), lengths)[order],
            times=np.concatenate([np.arange(length) for length in lengths])[order],
            sums_from=np.concatenate(sums_from)[order] if has_sums else None,
        )

    def _check_each_once(self, channel: str) -> None:
        indexes = [index for index in self._indexes if channel in index.channels]
        keys = np.sort(np.concatenate([index.keys for index in indexes]), kind="stable")
        repeated = keys[1:][keys[1:] == keys[:-1]]
        if not len(repeated):
            return
        labels = []
        for index in indexes:
            numbers = index.piece_numbers[index.keys == repeated[0]]
            labels += [index.pieces[number].source_slice.file.label for number in numbers]
        forecast = repeated[0] // self.members
        times = TimeAxis(np.array([self.starts[forecast], self.valid[forecast]]), self._calendar)
        raise WxError(
            f"{listing(dict.fromkeys(labels), 3)}: the forecast of {channel!r} from "
            f"{times.span(0, 1)} is there twice. Keep one. If they are members of an ensemble, "
            "number them with a coordinate such as `member`."
        )


def _distinct(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.unique(np.concatenate([np.unique(array) for array in arrays]))


def _places(ascending: NDArray[Any], wanted: NDArray[Any]) -> Indices:
    """Where each wanted value is, or -1."""
    places = np.searchsorted(ascending, wanted).clip(max=len(ascending) - 1)
    return np.where(ascending[places] == wanted, places, -1)
