"""The pictures on the assets' pages, each as a `data:` address.

Matplotlib is imported only to draw, which a build that changes nothing does not.
"""

import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.store import Store
from wx_catalog.times import TimeAxis

_WIDTH = 4  # Inches: what an asset's page has room for on a laptop.
_HOURS_IN_YEAR = 8766


def draw_map(store: Store, frame: int, units: str) -> str:
    """A map of the first channel at one time."""
    from wx_training.evaluate.plots import map_panel, picture, with_units

    field = store.read([frame], [0])[0, 0]
    title = f"{with_units(store.channels[0], units)} at {store.times.iso(frame)}"
    with picture(size=(_WIDTH, 2.3)) as drawn:
        map_panel(drawn.axes[0], store.grid, field, title)
    return drawn.address


def draw_timeline(index: EventIndex) -> str:
    """A row of bars for all time steps, for each split, and for each kind of event."""
    from wx_training.evaluate.plots import COLOURS, picture

    times = index.times
    years = times.months // 12 + times.year_progress
    step_years = times.step_hours / _HOURS_IN_YEAR
    rows = [("all steps", _unbroken_spans(times, np.arange(len(times))))]
    for split in index.splits:
        rows.append((split, _unbroken_spans(times, index.frames(split))))
    for kind in index.kinds:
        events = [event for event in index.events if event.kind == kind]
        rows.append((kind, [(event.first, event.last) for event in events]))

    with picture(size=(_WIDTH, 0.7 + 0.3 * len(rows))) as drawn:
        axes = drawn.axes[0]
        for row, (_, spans) in enumerate(rows):
            bars = [
                (years[first], years[last] + step_years - years[first]) for first, last in spans
            ]
            colour = COLOURS[(row - 1) % len(COLOURS)] if row else "#111827"
            axes.broken_barh(bars, (-row - 0.35, 0.7), color=colour, linewidth=0.6)
        axes.set_yticks(-np.arange(len(rows)), [name for name, _ in rows])
        if years[-1] - years[0] < 3:  # Fractions of a year would be hard to read.
            ticks = np.unique(np.linspace(0, len(times) - 1, 3).astype(int))
            axes.set_xticks(years[ticks], [times.iso(tick)[:10] for tick in ticks])
    return drawn.address


def _unbroken_spans(times: TimeAxis, frames: NDArray[np.int64]) -> list[tuple[int, int]]:
    """The first and last frame of each run of `frames` that has no gap in time."""
    gaps_before = np.concatenate([[0], np.cumsum(~times.joined)])
    breaks = np.flatnonzero(np.diff(frames + gaps_before[frames]) != 1) + 1
    return [(int(run[0]), int(run[-1])) for run in np.split(frames, breaks)]


def draw_loss_curve(metrics_file: Path, run: str) -> str:
    """The loss of one run at each step, and at each validation."""
    from wx_training.evaluate.plots import picture

    with metrics_file.open(newline="") as file:
        rows = list(csv.DictReader(file))
    curves = (("loss", "training", {"lw": 0.7}), ("val_loss", "validation", {"marker": "o"}))
    with picture(size=(_WIDTH, 2.4)) as drawn:
        axes = drawn.axes[0]
        for column, label, style in curves:
            steps = [int(row["step"]) for row in rows if row[column]]
            losses = [float(row[column]) for row in rows if row[column]]
            if steps:
                axes.plot(steps, losses, label=label, **style)
        axes.set(title=f"Run {run}", xlabel="Step", ylabel="Loss", ylim=(0, None))
        if rows:
            axes.legend()
    return drawn.address
