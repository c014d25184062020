"""The windows that a stream draws from, and their weights.

A frame is one time step of the store, known by its index. A window is a few evenly spaced frames:
inputs, then targets. It is known by its init frame, which is its last input and so the
initialization time of the forecast.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wx_catalog.artifacts.index import EventIndex
from wx_catalog.errors import WxError, suggestion
from wx_catalog.times import DAY
from wx_training.stream.sampling.order import SUBSET, random_keys
from wx_training.stream.sampling.settings import BatchSettings

Frames = NDArray[np.int64]  # Indices along the store's time axis.
Weights = ArrayLike | Callable[[NDArray[Any]], ArrayLike] | None


class Windows:
    """The windows of a split that the settings keep and that have a weight above zero.

    Attributes:
        init_frames: Each window's last input, in order of time.
        weights: Each window's weight, the largest being 1. None if all are equal.
        notes: A warning for each value of a keyword that matches no window.
    """

    def __init__(
        self,
        index: EventIndex,
        settings: BatchSettings,
        weights: Weights,
        paired: Mapping[str, NDArray[np.bool_]],
    ) -> None:
        """`paired` tells, for each paired dataset, which frames it has too."""
        self._paired = paired
        self._index = index
        self._settings = settings
        self._times = index.times
        self.notes: list[str] = []
        # From the init frame to each frame of its window.
        self._offsets = np.arange(1 - settings.history, settings.num_steps + 1) * settings.stride

        candidates = self._filtered(self._all_init_frames())
        combined = self._event_weights(candidates) * self._user_weights(candidates, weights)
        is_drawn = combined > 0
        self.init_frames = candidates[is_drawn]
        self._require_any(self.init_frames, "has a weight above zero", "weights")
        combined = combined[is_drawn]
        self.weights = None if np.ptp(combined) == 0 else combined / combined.max()

    def __len__(self) -> int:
        return len(self.init_frames)

    def frames(self, init_frames: Frames) -> Frames:
        """All frames of these windows, as (window, history + num_steps)."""
        return init_frames[:, None] + self._offsets

    def used_frames(self) -> Frames:
        """The frames that are in at least one window, in order of time."""
        is_used = np.zeros(len(self._times), bool)
        for offset in self._offsets:
            is_used[self.init_frames + offset] = True
        return np.flatnonzero(is_used)

    def init_frame_at(self, time: Any) -> int:
        """Find the split's window at this time, whether or not the stream draws it."""
        init_frames = self._all_init_frames()
        seconds = self._times.seconds[init_frames]
        wanted = self._times.parse(time)
        nearest = int(np.abs(seconds - wanted).argmin())
        if seconds[nearest] != wanted:
            raise WxError(
                f"Split {self._settings.split!r} has no whole window whose last input is at "
                f"{time}. The nearest is at {self._times.iso(init_frames[nearest])}."
            )
        return int(init_frames[nearest])

    def _all_init_frames(self) -> Frames:
        reach = int(np.ptp(self._offsets))
        first_frames = self._index.window_starts(self._settings.split, reach)
        condition = f"fits: one takes {reach + 1} steps in a row, with no gap or blank step"
        self._require_any(first_frames, condition, "history`, `num_steps` or `stride")
        init_frames = first_frames - self._offsets[0]
        for name, has_frame in self._paired.items():
            init_frames = init_frames[has_frame[self.frames(init_frames)].all(axis=1)]
            self._require_any(init_frames, f"has all its times in `paired[{name!r}]` too", "paired")
        return init_frames

    def _filtered(self, init_frames: Frames) -> Frames:
        """Those that `start_hours`, `events` and `samples_per_year` keep, in that order."""
        settings = self._settings
        if settings.start_hours is not None:
            time_of_day = self._times.seconds[init_frames] % DAY
            init_frames = init_frames[np.isin(time_of_day, np.multiply(settings.start_hours, 3600))]
            condition = f"starts at the hours {settings.start_hours}"
            self._require_any(init_frames, condition, "start_hours")
            unmatched = [hour for hour in settings.start_hours if hour * 3600 not in time_of_day]
            if unmatched:
                self._note_unmatched(f"starts at the hours {unmatched}", "start_hours")
        if settings.events is not None:
            for name in settings.events:
                if not self._touches(init_frames, [name]).any():
                    self._note_unmatched(f"touches the event {name!r}", "events")
            init_frames = init_frames[self._event_weights(init_frames) > 0]
            self._require_any(init_frames, f"is left by events={settings.events}", "events")
        if settings.samples_per_year is not None:
            init_frames = self._yearly_subset(init_frames, settings.samples_per_year)
        return init_frames

    def _require_any(self, frames: Frames, condition: str, keyword: str) -> None:
        if not len(frames):
            raise WxError(
                f"No window of split {self._settings.split!r} {condition}. Change `{keyword}`."
            )

    def _note_unmatched(self, condition: str, keyword: str) -> None:
        self.notes.append(
            f"No window of split {self._settings.split!r} {condition}. Drop that from `{keyword}`."
        )

    def _yearly_subset(self, init_frames: Frames, count: int) -> Frames:
        """Draw up to `count` windows from each year.

        The draw is keyed by time, so that data added to one year never changes another's.
        """
        years = self._times.months[init_frames] // 12
        keys = random_keys(self._times.seconds[init_frames], self._settings.seed, SUBSET)
        shuffled_within_years = init_frames[np.lexsort((keys, years))]
        rank_in_year = np.arange(len(init_frames)) - np.searchsorted(years, years)
        most = rank_in_year.max() + 1
        if count > most:
            self.notes.append(
                f"`samples_per_year` is {count}, but no year of split {self._settings.split!r} has "
                f"more than {most} windows. All are kept, and none is repeated."
            )
        return np.sort(shuffled_within_years[rank_in_year < count])

    def _event_weights(self, init_frames: Frames) -> NDArray[np.float64]:
        """Each window's weight from `events`.

        A list keeps only the windows that it touches; a mapping multiplies their weights.
        """
        events = self._settings.events
        if isinstance(events, list):
            return self._touches(init_frames, events).astype(np.float64)
        weights = np.ones(len(init_frames))
        for name, weight in sorted((events or {}).items()):
            weights[self._touches(init_frames, [name])] *= weight
        return weights

    def _touches(self, init_frames: Frames, names: list[str]) -> NDArray[np.bool_]:
        """Whether each window has a frame in an event with one of these kinds or ids."""
        events = self._index.events
        known = dict.fromkeys(["episode", *self._index.kinds, *(event.id for event in events)])
        for name in names:
            if name not in known:
                raise WxError(f"No event has the kind or id {name!r}. {suggestion(name, known)}")
        in_event = np.zeros(len(self._times), bool)
        for event in events:
            if event.kind in names or event.id in names:
                in_event[event.first : event.last + 1] = True
        return np.logical_or.reduce([in_event[init_frames + offset] for offset in self._offsets])

    def _user_weights(self, init_frames: Frames, weights: Weights) -> NDArray[np.float64]:
        """Each window's weight from the keyword `weights`, checked."""
        if weights is None:
            return np.ones(len(init_frames))
        if callable(weights):
            weights = weights(self._times.dates(init_frames))
        values = np.asarray(weights)
        if values.shape != init_frames.shape or values.dtype.kind not in "fiub":
            raise WxError(
                f"`weights` must be {len(init_frames)} numbers, one for each window, not "
                f"{values.dtype} of shape {values.shape}. A function gets the windows' times."
            )
        if _has_other_times(weights, self._times.dates(init_frames)):
            self.notes.append(
                "`weights` is labelled with other times than the windows', but is taken in the "
                "order given. Select them by label, as in `weights=lambda times: mine.loc[times]`."
            )
        is_valid = np.isfinite(values) & (values >= 0)
        if not is_valid.all():
            first_invalid = is_valid.argmin()
            raise WxError(
                f"The weight of the window at {self._times.iso(init_frames[first_invalid])} is "
                f"{values[first_invalid]}. Weights must be finite, and zero or more."
            )
        return values.astype(np.float64)


def _has_other_times(weights: Any, times: NDArray[Any]) -> bool:
    """Whether a pandas Series or an xarray array is indexed by times, and not by just these."""
    if hasattr(weights, "to_series"):
        weights = weights.to_series()
    labels = np.asarray(getattr(weights, "index", None))
    if labels.shape != times.shape or labels.dtype.kind != times.dtype.kind:
        return False
    return not np.array_equal(labels, times)
