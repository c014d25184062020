"""Choosing the start times and the leads at which forecasts are made from a dataset."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.errors import WxError, listing
from wx_catalog.times import DAY, TimeAxis
from wx_training.model.description import lead_steps


@dataclass(frozen=True)
class ForecastWindows:
    """Every window of a split that reaches the longest lead."""

    ds: Dataset
    split: str
    history: int
    leads: int  # Time steps.
    start_hours: list[int] | None
    starts: NDArray[np.int64]  # The frame of each window's last input.

    @classmethod
    def choose(
        cls,
        ds: Dataset,
        history: int,
        warn: Callable[[str], None],
        *,
        split: str | None,
        lead_hours: float | None,
        start_hours: list[int] | None,
    ) -> "ForecastWindows":
        """Without `lead_hours`, the longest lead is 72 h, or as much of it as the split allows."""
        index, times = artifacts_of(ds).index, artifacts_of(ds).store.times
        split = split or preferred_splits(ds)[0]
        if len(times) < 2:
            raise WxError(f"{ds.name} has only one time, so nothing can be forecast in it.")
        leads = lead_steps(lead_hours, times.step_hours, warn)

        def starts_for(leads: int) -> NDArray[np.int64]:
            return index.window_starts(split, history - 1 + leads) + history - 1

        while lead_hours is None and leads > 1 and not len(starts_for(leads)):
            leads -= 1
        starts = starts_for(leads)
        if not len(starts):
            raise WxError(
                f"No window of split {split!r} fits: a lead of {times.duration(leads)} takes "
                f"{history + leads} steps in a row. Lower --lead-hours, or change --split."
            )
        if start_hours is not None:
            start_hours, is_chosen = at_hours(times, starts, start_hours, split, warn)
            starts = starts[is_chosen]
        return cls(ds, split, history, leads, start_hours, starts)


def preferred_splits(ds: Dataset) -> list[str]:
    """The splits in the order in which they are taken for scoring: test, val, and train last."""
    held_out = [split for split in reversed(ds.splits) if split != "train"]
    ordered = dict.fromkeys(("test", "val", *held_out, "train"))
    return [split for split in ordered if split in ds.splits]


def at_hours(
    times: TimeAxis,
    starts: NDArray[np.int64],
    hours: list[int],
    split: str,
    warn: Callable[[str], None],
) -> tuple[list[int], NDArray[np.bool_]]:
    """Those of the hours at which a forecast starts, and which do. Other hours get a warning."""
    hour_of_start = times.seconds[starts] % DAY / 3600
    possible = np.unique(hour_of_start).tolist()
    matched = [hour for hour in hours if hour in possible]
    message = (
        f"No window of split {split!r} starts at the hours {sorted(set(hours) - set(matched))}. "
        f"Choose --start-hour from: {listing(f'{hour:g}' for hour in possible)}."
    )
    if not matched:
        raise WxError(message)
    if matched != list(hours):
        warn(message)
    return matched, np.isin(hour_of_start, matched)
