"""The `event_index` artifact, for reading: which frames each split may use."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.manifest import Artifact
from wx_training.artifacts.times import TimeAxis
from wx_training.errors import WxError, suggestion

if TYPE_CHECKING:
    import pandas as pd

FRAMES = "frames.npz"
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
        """Episodes, which are calendar months. A month that two splits share is listed in each."""
        return sorted(event for split in self.splits for event in self._episodes(split))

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
