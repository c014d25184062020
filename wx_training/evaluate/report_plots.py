"""The pictures of one channel in a report. Each function returns a `data:` URL."""

from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator

from wx_catalog.artifacts.store import Store
from wx_training.evaluate.plots import COLOURS, map_panel, picture
from wx_training.evaluate.score_definitions import SCORES
from wx_training.evaluate.skill import FORECASTS, ScoreRows

_PANELS_IN_ROW = 4


def draw_curves(rows: ScoreRows) -> str:
    """Draw each score against the lead, with a curve for each forecast."""
    scores = [score for score in SCORES if score.name in rows[0]]
    lines = -(-len(scores) // _PANELS_IN_ROW)
    with picture(_PANELS_IN_ROW, (12, 2.6 * lines), lines) as drawing:
        for axes, score in zip(drawing.axes, scores, strict=False):
            for forecast in FORECASTS:
                curve = [row for row in rows if row["forecast"] == forecast]
                leads = np.array([row["lead_hours"] for row in curve], float)
                values = np.array([row[score.name] for row in curve], float)  # None becomes NaN.
                axes.plot(leads, values, marker=".", label=forecast)
            if score.name == "spread_skill":
                axes.axhline(1, color=COLOURS[2], lw=0.8, ls=":")
            title = score.label[0].upper() + score.label[1:]
            axes.set(title=title, xlabel="Lead (h)", xlim=(0, None))
            axes.grid(alpha=0.25)
            if score.is_error_size or score.is_for_ensembles:
                axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        for axes in drawing.axes[len(scores) :]:
            axes.remove()
        drawing.axes[0].legend()
    return drawing.address


def draw_maps(store: Store, maps: dict[str, Any], position: int) -> str:
    """Draw the four maps of the channel at this position among those that are mapped."""
    lead = store.times.duration(int(maps["lead"]))
    truth = maps["truth"][position]
    truth_range = {"vmin": np.nanmin(truth), "vmax": np.nanmax(truth)}
    error_limit = np.nanmax(np.abs(maps["error"][position])) or 1
    error_style = {"cmap": "RdBu_r", "vmin": -error_limit, "vmax": error_limit}
    panels = (
        ("forecast", f"{lead} forecast", truth_range),
        ("truth", f"Truth, {maps['time'][position]}", truth_range),
        ("error", "Forecast - truth", error_style),
        ("rmse", f"RMSE at {lead}, all starts", {"cmap": "magma_r", "vmin": 0}),
    )
    with picture(columns=2, size=(11, 5.6), rows=2) as drawing:
        for axes, (name, title, style) in zip(drawing.axes, panels, strict=True):
            map_panel(axes, store.grid, maps[name][position], title, **style)
    return drawing.address


def draw_spectra(rows: list[dict[str, Any]]) -> str:
    """Draw the zonal spectrum at some leads, and its ratio to the truth's."""
    wavenumbers = rows[0]["wavenumbers"][1:]
    with picture(2, (11, 2.8)) as drawing:
        energy, ratio = drawing.axes
        for row in rows:
            model, truth = (_positive(row[name][1:]) for name in ("model", "truth"))
            energy.plot(wavenumbers, model, label=f"{row['lead_hours']:g} h")
            ratio.plot(wavenumbers, model / truth)
        truth = _positive(rows[0]["truth"][1:])
        energy.plot(wavenumbers, truth, "k--", lw=1, label="truth")
        energy.set(title="Zonal spectrum", yscale="log" if np.isfinite(truth).any() else "linear")
        energy.legend()
        ratio.axhline(1, color="k", ls="--", lw=1)
        ratio.set(title="Forecast / truth: below 1 is blurred", ylim=(0, None))
        # A uniform field has no curve from which to take the limits.
        limits = 0.9 * min(wavenumbers, default=1), 1.1 * max(wavenumbers, default=1)
        for axes in drawing.axes:
            axes.set_xlim(limits)
            axes.set(xscale="log", xlabel="Waves around the globe")
            for axis in (axes.xaxis, axes.yaxis):  # Powers of ten would be set as mathematics.
                axis.set_major_formatter("{x:.4g}")
                axis.set_minor_formatter("")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.grid(alpha=0.25)
    return drawing.address


def draw_ranks(rows: list[dict[str, Any]]) -> str:
    """Draw a rank histogram for each lead. It is flat if the spread is right."""
    with picture(len(rows), (min(3.2 * len(rows), 12), 2.2)) as drawing:
        highest = max(max(row["shares"]) for row in rows)
        for axes, row in zip(drawing.axes, rows, strict=True):
            shares = row["shares"]
            axes.bar(range(len(shares)), shares)
            axes.axhline(1 / len(shares), color="k", ls="--", lw=1)
            axes.set(title=f"Ranks at {row['lead_hours']:g} h", ylim=(0, 1.1 * highest))
            axes.set_xlabel("Members below the truth")
            axes.locator_params(axis="x", integer=True)
    return drawing.address


def _positive(values: list[float]) -> Any:
    """NaN in place of zero, which a logarithmic axis cannot show."""
    return np.where(np.array(values) > 0, values, np.nan)
