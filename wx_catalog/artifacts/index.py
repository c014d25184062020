"""The `event_index` artifact, for reading: which frames each split may use, and events."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.errors import WxError, suggestion
from wx_catalog.times import TimeAxis

if TYPE_CHECKING:
    import pandas as pd

FRAMES, EVENTS = "frames.npz", "events.npz"
UNUSED = -1  # The split number of a frame that is blank, or in no split.


class Event(NamedTuple):
    first: int  # Frames of the store, both included.
    last: int
    id: str
    kind: str
    steps: int
    split: str


class EventIndex:
    def __init__(self, artifact: Artifact, times: TimeAxis) -> None:
        self.artifact = artifact
        self.times = times
        self.splits: tuple[str, ...] = tuple(artifact.details["splits"])
        self._split_of: NDArray[np.int16] = artifact.arrays(FRAMES)["split"]

    def frames(self, split: str) -> NDArray[np.int64]:
        if split not in self.splits:
            raise WxError(f"This dataset has no split {split!r}. {suggestion(split, self.splits)}")
        return np.flatnonzero(self._split_of == self.splits.index(split))

    def digest(self, split: str) -> str:
        """A hash of this split's values, times and grid alone."""
        return self.artifact.details["splits"][split]["digest"]

    def window_starts(self, split: str, reach: int) -> NDArray[np.int64]:
        """The frames that `reach` more steps follow with no gap, blank step or change of split."""
        frames = self.frames(split)
        unbroken = self.times.joined & (self._split_of[:-1] == self._split_of[1:])
        run_of = np.concatenate([[0], np.cumsum(~unbroken)])
        frames = frames[frames < len(run_of) - reach]
        return frames[run_of[frames] == run_of[frames + reach]]

    @cached_property
    def events(self) -> list[Event]:
        """Episodes, which are calendar months, and named events. Each is listed once for each
        split that it lies in."""
        episodes = (event for split in self.splits for event in self._episodes(split))
        return sorted([*episodes, *self._named()])

    @property
    def kinds(self) -> list[str]:
        """Those of named events, also where none was found."""
        return self.artifact.details["kinds"]

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(self.events)
        table["start"] = self.times.dates(table["first"].to_numpy())
        table["end"] = self.times.dates(table["last"].to_numpy())
        return table[["id", "kind", "start", "end", "steps", "split"]]

    def _episodes(self, split: str) -> Iterator[Event]:
        frames = self.frames(split)
        months, firsts = np.unique(self.times.months[frames], return_index=True)
        for month, own in zip(months.tolist(), np.split(frames, firsts[1:]), strict=True):
            name = f"episode-{month // 12:04}-{month % 12 + 1:02}"
            yield Event(int(own[0]), int(own[-1]), name, "episode", len(own), split)

    def _named(self) -> Iterator[Event]:
        columns = self.artifact.arrays(EVENTS)
        rows = (columns[name].tolist() for name in ("first", "last", "id", "kind"))
        for first, last, name, kind in zip(*rows, strict=True):
            split_of = self._split_of[first : last + 1]
            for number in set(split_of.tolist()) - {UNUSED}:
                own = (first + np.flatnonzero(split_of == number)).tolist()
                yield Event(own[0], own[-1], name, kind, len(own), self.splits[number])
