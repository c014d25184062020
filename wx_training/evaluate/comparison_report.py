"""The page of `wx compare`: what differs between runs, their losses, and the scorecard."""

import json
from collections.abc import Iterator
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.artifacts.runs import METRICS
from wx_training.evaluate.bootstrap import CONFIDENCE
from wx_training.evaluate.evaluation import ScoredRun
from wx_training.evaluate.page import folded, heading, image, number, page, paragraph, table
from wx_training.evaluate.plots import COLOURS, picture, with_units
from wx_training.evaluate.run_report import given_truth
from wx_training.evaluate.sums import MAPPED_CHANNELS

_MAX_DIFFERENCES = 40
_POINTS_IN_CURVE = 200
_PANELS_IN_ROW = 3
# Settings that change what the loss measures, so that two runs' losses do not compare.
_OF_THE_LOSS = ("loss", "channel_weights", "level_weights", "lead_weights", "rollout", "rim")

Rows = list[dict[str, Any]]


def render_comparison(result: dict[str, Any], scored: list[ScoredRun], notes: list[str]) -> str:
    """Make the page from the `result` of `compare`, the runs' scores, and its warnings."""
    runs = result["runs"]
    truths = [sentence for each in scored for sentence in given_truth(each.model)]
    parts = [
        paragraph(f"Scored on the split {result['split']} of version {result['dataset_version']}."),
        *map(paragraph, [*truths, *notes]),
        heading("Settings that differ"),
        _differences(runs, result["settings"], "None: the runs have the same settings and steps."),
        heading("Data that differs"),
        _differences(runs, result["data"], "None: the runs were trained on the same data."),
        heading("Scorecard"),
        paragraph(
            f"Each cell is the change of an error from that of {runs[0]}, over the start times "
            f"that both have, with its {CONFIDENCE:.0%} interval from a bootstrap in blocks of a "
            "week or more. Blue is better and red is worse, where the interval leaves out zero. "
            "The intervals cover the luck of the weather and not that of the seed, and one cell "
            "in twenty is coloured by chance."
        ),
        *_scorecards(result["scorecard"]),
        heading("RMSE by lead"),
        image(_draw_rmse(scored), "RMSE by lead"),
        heading("Loss"),
        image(_draw_losses(scored), "Loss curves"),
    ]
    unlike = [name for name in _OF_THE_LOSS if name in result["settings"]]
    if unlike:
        parts.append(paragraph(f"These losses are not one measure: {', '.join(unlike)} differ."))
    return page(f"{' vs '.join(runs)} on {scored[0].ds.name}", parts)


def _differences(runs: list[str], by_name: dict[str, list[Any]], if_none: str) -> str:
    def as_text(value: Any) -> str:
        if value is None:
            return "none"
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    rows = [[name, *map(as_text, values)] for name, values in by_name.items()]
    if not rows:
        return paragraph(if_none)
    first, rest = rows[:_MAX_DIFFERENCES], rows[_MAX_DIFFERENCES:]
    more = folded(f"{len(rest)} more", table(["", *runs], rest)) if rest else ""
    return table(["", *runs], first) + more


def _scorecards(rows: Rows) -> Iterator[str]:
    """A table for each run and score, with a line for each channel and a column for each lead."""
    cards: dict[str, dict[str, dict[float, dict[str, Any]]]] = {}
    for row in rows:
        title = f"{row['score'].upper()} of {row['run']} against {row['reference']}"
        line = cards.setdefault(title, {}).setdefault(with_units(row["channel"], row["units"]), {})
        line[row["lead_hours"]] = row
    for title, lines in cards.items():
        leads = sorted({lead for line in lines.values() for lead in line})
        html = ["<tr><th></th>", *(f"<th>{lead:g} h</th>" for lead in leads), "</tr>"]
        for channel, line in lines.items():
            cells = [_cell(line[lead]) if lead in line else "<td></td>" for lead in leads]
            html += [f"<tr><td>{escape(channel)}</td>", *cells, "</tr>"]
        yield heading(title, 3)
        yield f'<div class="wide"><table class="card">{"".join(html)}</table></div>'


def _cell(row: dict[str, Any]) -> str:
    change = "" if row["change"] is None else f"{row['change']:+.1%}"
    if row["low"] is not None and row["high"] is not None:
        change += f"<small>{100 * row['low']:+.1f}, {100 * row['high']:+.1f}</small>"
    values = f"{number(row['value'])} against {number(row['reference_value'])}"
    return f'<td class="{row["verdict"]}" title="{values}: {row["verdict"]}">{change}</td>'


def _styles() -> Iterator[dict[str, str]]:
    """A look for each run's curves."""
    return cycle({"color": colour, "ls": line} for line in ("-", "--") for colour in COLOURS)


def _draw_rmse(scored: list[ScoredRun]) -> str:
    """Each run's own scores for the first channels, beside the first run's persistence."""
    tables = [pd.DataFrame(each.tables()["scores"]) for each in scored]
    fields = tables[0][["channel", "units"]].drop_duplicates().values[:MAPPED_CHANNELS]
    columns = min(len(fields), _PANELS_IN_ROW)
    lines = -(-len(fields) // columns)
    with picture(columns, (min(5.5 * columns, 12), 2.8 * lines), lines) as drawing:
        for axes, (channel, units) in zip(drawing.axes, fields, strict=False):
            curves = [rows[(rows.channel == channel) & (rows.units == units)] for rows in tables]
            for each, rows, style in zip(scored, curves, _styles(), strict=False):
                model = rows[rows.forecast == "model"]
                axes.plot(model.lead_hours, model.rmse, marker=".", label=each.model.run, **style)
            baseline = curves[0][curves[0].forecast == "persistence"]
            axes.plot(baseline.lead_hours, baseline.rmse, "k:", lw=1, label="persistence")
            axes.set(title=with_units(channel, units), xlabel="Lead (h)")
            axes.set(xlim=(0, None), ylim=(0, None))
            axes.grid(alpha=0.25)
        for axes in drawing.axes[len(fields) :]:
            axes.remove()
        drawing.axes[0].legend()
    return drawing.address


def _draw_losses(scored: list[ScoredRun]) -> str:
    """The training loss as means over stretches of steps, and the validation loss."""
    with picture(2, (11, 3)) as drawing:
        training, validation = drawing.axes
        for each, style in zip(scored, _styles(), strict=False):
            run = each.model.run
            losses = pd.read_csv(artifacts_of(each.ds).folder.run(run) / METRICS)
            stretch = np.arange(len(losses)) // -(-len(losses) // _POINTS_IN_CURVE)
            means = losses[["step", "loss"]].groupby(stretch).mean()
            training.plot(means.step, means.loss, label=run, lw=1, **style)
            validated = losses.dropna(subset="val_loss")
            validation.plot(validated.step, validated.val_loss, marker="o", **style)
        for axes, title in ((training, "Training"), (validation, "Validation")):
            axes.set(title=title, xlabel="Step", xlim=training.get_xlim(), ylim=(0, None))
            axes.grid(alpha=0.25)
        if not any(len(line.get_xdata()) for line in validation.lines):
            validation.remove()
        training.legend()
    return drawing.address
