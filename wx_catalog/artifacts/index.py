"""Reading the `event_index` artifact: which frames each split may use, and the events in them.

A frame is one time step of the store, known by its index.
"""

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

# The artifact's files.
FRAMES = "frames.npz"
EVENTS = "events.npz"

UNUSED = -1  # The split number of a frame that the audit left out, or that is in no split.


class Event(NamedTuple):
    """The part of an event that lies in one split. Events sort by their first frame."""

    first: int  # Frames of the store, both included.
    last: int
    id: str
    kind: str
    steps: int  # How many of the frames from `first` to `last` are in the split.
    split: str


class EventIndex:
    """One version of the splits and events, over the time axis of its store."""

    def __init__(self, artifact: Artifact, times: TimeAxis) -> None:
        self.artifact = artifact
        self.times = times
        self.splits: tuple[str, ...] = tuple(artifact.details["splits"])
        # For each frame, an index into `splits`, or `UNUSED`.
        self._split_numbers: NDArray[np.int16] = artifact.arrays(FRAMES)["split"]

    def frames(self, split: str) -> NDArray[np.int64]:
        """The frames that a split may use, in order of time."""
        if split not in self.splits:
            raise WxError(f"This dataset has no split {split!r}. {suggestion(split, self.splits)}")
        return np.flatnonzero(self._split_numbers == self.splits.index(split))

    def digest(self, split: str) -> str:
        """A hash of this split's values, times and grid alone."""
        return self.artifact.details["splits"][split]["digest"]

    def window_starts(self, split: str, reach: int) -> NDArray[np.int64]:
        """The frames that start `reach + 1` usable frames of this split, with no gap in time."""
        frames = self.frames(split)
        same_split_as_next = self._split_numbers[:-1] == self._split_numbers[1:]
        breaks_after = ~(self.times.joined & same_split_as_next)
        breaks_before = np.concatenate([[0], np.cumsum(breaks_after)])  # A count for each frame.
        frames = frames[frames < len(breaks_before) - reach]
        return frames[breaks_before[frames] == breaks_before[frames + reach]]

    @cached_property
    def events(self) -> list[Event]:
        """The episodes, which are calendar months, and the named events, in order of time.

        Each is listed once for each split that it lies in.
        """
        events = list(self._named_events())
        for split in self.splits:
            events.extend(self._episodes(split))
        return sorted(events)

    @property
    def kinds(self) -> list[str]:
        """The kinds of named events, including those of which none was found."""
        return self.artifact.details["kinds"]

    def to_pandas(self) -> "pd.DataFrame":
        """The events as `Dataset.events` gives them, with times in place of frames."""
        import pandas as pd

        table = pd.DataFrame(self.events)
        table["start"] = self.times.dates(table["first"].to_numpy())
        table["end"] = self.times.dates(table["last"].to_numpy())
        return table[["id", "kind", "start", "end", "steps", "split"]]

    def _episodes(self, split: str) -> Iterator[Event]:
        frames = self.frames(split)
        months, month_starts = np.unique(self.times.months[frames], return_index=True)
        frames_by_month = np.split(frames, month_starts[1:])
        for month, month_frames in zip(months.tolist(), frames_by_month, strict=True):
            year, month_of_year = divmod(month, 12)
            event_id = f"episode-{year:04}-{month_of_year + 1:02}"
            yield _event_over(month_frames, event_id, "episode", split)

    def _named_events(self) -> Iterator[Event]:
        table = self.artifact.arrays(EVENTS)
        columns = [table[name].tolist() for name in ("first", "last", "id", "kind")]
        for first, last, event_id, kind in zip(*columns, strict=True):
            split_numbers = self._split_numbers[first : last + 1]
            for number in set(split_numbers.tolist()) - {UNUSED}:
                frames = first + np.flatnonzero(split_numbers == number)
                yield _event_over(frames, event_id, kind, self.splits[number])


def _event_over(frames: NDArray[np.int64], event_id: str, kind: str, split: str) -> Event:
    return Event(int(frames[0]), int(frames[-1]), event_id, kind, len(frames), split)
