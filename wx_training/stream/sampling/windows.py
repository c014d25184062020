"""The windows that a stream draws from. A window's time is that of its last input."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wx_catalog.artifacts.index import EventIndex
from wx_catalog.errors import WxError, suggestion
from wx_catalog.times import DAY
from wx_training.stream.sampling.random_keys import SUBSET, random_keys
from wx_training.stream.sampling.settings import BatchSettings

Weights = ArrayLike | Callable[[NDArray[Any]], ArrayLike] | None


class Windows:
    def __init__(self, index: EventIndex, content: BatchSettings, weights: Weights) -> None:
        self._index = index
        self._content = content
        self._times = index.times
        self.offsets = np.arange(1 - content.history, content.num_steps + 1) * content.stride
        anchors = self._all_anchors()
        if content.start_hours is not None:
            clock = self._times.seconds[anchors] % DAY
            anchors = anchors[np.isin(clock, np.multiply(content.start_hours, 3600))]
            self._require(anchors, f"starts at the hours {content.start_hours}", "start_hours")
        if content.events is not None:
            anchors = anchors[self._event_weights(anchors) > 0]
            self._require(anchors, f"is left by events={content.events}", "events")
        if content.samples_per_year is not None:
            anchors = self._yearly_subset(anchors, content.samples_per_year)
        chance = self._event_weights(anchors) * self._own_weights(anchors, weights)
        self.anchors, chance = anchors[chance > 0], chance[chance > 0]
        self._require(self.anchors, "has a weight above zero", "weights")
        self.weights = None if np.ptp(chance) == 0 else chance / chance.max()

    def __len__(self) -> int:
        return len(self.anchors)

    def frames(self, anchors: NDArray[np.int64]) -> NDArray[np.int64]:
        return anchors[:, None] + self.offsets

    def frame_count(self) -> int:
        """How many frames are in at least one window."""
        used = np.zeros(len(self._times), bool)
        for offset in self.offsets:
            used[self.anchors + offset] = True
        return int(used.sum())

    def anchor_at(self, time: Any) -> int:
        """Any window of the split, whether or not the stream draws it."""
        anchors = self._all_anchors()
        seconds, wanted = self._times.seconds[anchors], self._times.parse(time)
        nearest = int(np.abs(seconds - wanted).argmin())
        if seconds[nearest] != wanted:
            raise WxError(
                f"Split {self._content.split!r} has no whole window whose last input is at {time}. "
                f"The nearest is at {self._times.iso(anchors[nearest])}."
            )
        return int(anchors[nearest])

    def _all_anchors(self) -> NDArray[np.int64]:
        reach = int(np.ptp(self.offsets))
        starts = self._index.window_starts(self._content.split, reach)
        what = f"fits: one takes {reach + 1} steps in a row, with no gap or blank step"
        self._require(starts, what, "history`, `num_steps` or `stride")
        return starts - self.offsets[0]

    def _require(self, anchors: NDArray[np.int64], what: str, keyword: str) -> None:
        if not len(anchors):
            raise WxError(f"No window of split {self._content.split!r} {what}. Change `{keyword}`.")

    def _yearly_subset(self, anchors: NDArray[np.int64], count: int) -> NDArray[np.int64]:
        """Keyed by time, so that data added to one year never changes another's draw."""
        years = self._times.months[anchors] // 12
        keys = random_keys(self._times.seconds[anchors], self._content.seed, SUBSET)
        rank_in_year = np.arange(len(anchors)) - np.searchsorted(years, years)
        return np.sort(anchors[np.lexsort((keys, years))[rank_in_year < count]])

    def _event_weights(self, anchors: NDArray[np.int64]) -> NDArray[np.float64]:
        """A list keeps only the windows that it touches; a mapping multiplies their weights."""
        events, weights = self._content.events, np.ones(len(anchors))
        if isinstance(events, list):
            return weights * self._touching(anchors, events)
        for name, weight in sorted((events or {}).items()):
            weights[self._touching(anchors, [name])] *= weight
        return weights

    def _touching(self, anchors: NDArray[np.int64], names: list[str]) -> NDArray[np.bool_]:
        events = self._index.events
        known = dict.fromkeys(["episode", *self._index.kinds, *(e.id for e in events)])
        for name in names:
            if name not in known:
                raise WxError(f"No event has the kind or id {name!r}. {suggestion(name, known)}")
        inside = np.zeros(len(self._times), bool)
        for event in events:
            if event.kind in names or event.id in names:
                inside[event.first : event.last + 1] = True
        return np.logical_or.reduce([inside[anchors + offset] for offset in self.offsets])

    def _own_weights(self, anchors: NDArray[np.int64], given: Weights) -> NDArray[np.float64]:
        if given is None:
            return np.ones(len(anchors))
        values = np.asarray(given(self._times.dates(anchors)) if callable(given) else given)
        if values.shape != anchors.shape or values.dtype.kind not in "fiub":
            raise WxError(
                f"`weights` must be {len(anchors)} numbers, one for each window, not "
                f"{values.dtype} of shape {values.shape}. A function gets the windows' times."
            )
        if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
            raise WxError(
                f"The weight of the window at {self._times.iso(anchors[bad[0]])} is "
                f"{values[bad[0]]}. Weights must be finite, and zero or more."
            )
        return values.astype(np.float64)
