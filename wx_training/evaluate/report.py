"""The report of a run's scores: one HTML page with skill curves, maps, tables and lineage.

The page needs no other file. All text is escaped, because channels and files may have any name.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import artifacts_of
from wx_training.evaluate.plots import map_panel, picture, with_units
from wx_training.evaluate.score_definitions import SCORES, Score
from wx_training.evaluate.skill import FORECASTS, MAPPED_CHANNELS, ScoreRows
from wx_training.evaluate.trained_model import TrainedModel

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2937;
  max-width: 1200px; margin: 2em auto; padding: 0 1em }
img { max-width: 100%; display: block }
table { border-collapse: collapse; margin: .5em 0 1.5em; font-variant-numeric: tabular-nums }
th, td { padding: .2em .9em .2em 0; text-align: left;
  border-bottom: 1px solid #e5e7eb; overflow-wrap: anywhere }
td:first-child { white-space: nowrap }
summary { cursor: pointer }
"""
_HEADLINE_HOURS = (6, 24, 48, 72)
_MAX_UNFOLDED_FILES = 50


def render_report(
    model: TrainedModel, result: dict[str, Any], maps: dict[str, Any], lineage: dict[str, Any]
) -> str:
    """Make the page from the `result` of `evaluate`, its error maps, and the run's lineage."""
    title = escape(f"Run {result['run']} on {model.ds.name}")
    rows = result["scores"]
    parts = [
        f"<h1>{title}</h1>",
        *(f"<p>{escape(text)}</p>" for text in _introduction(model, result)),
        _score_table(_headline_rows(rows)),
        *_channel_sections(model, rows, maps),
        *_event_sections(result["by_event"]),
        "<h2>All scores</h2>",
        f"<details><summary>By channel and lead</summary>{_score_table(rows)}</details>",
        *_lineage_section(model, result, lineage),
    ]
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{_STYLE}</style>"
    )
    return "\n".join([head, *parts]) + "</html>\n"


def _introduction(model: TrainedModel, result: dict[str, Any]) -> Iterator[str]:
    """Paragraphs that say what was scored, and what true values the model was given."""
    starts = max(row["starts"] for row in result["scores"])
    period = artifacts_of(model.ds).index.artifact.details["splits"][result["split"]]
    yield (
        f"The checkpoint of step {result['step']}, scored on the split {result['split']} "
        f"({period['first']} to {period['last']}) from {starts} "
        "start times. Scores are area-weighted and in physical units, as WeatherBench 2 defines "
        "them. The climatology is fitted to the training split."
    )
    rim = model.settings.rim
    if rim:
        yield f"The model was given true values on a rim of {rim} points, which is not scored."
    predicted = model.forecaster.predicted
    input_only = [name for number, name in enumerate(model.ds.channels) if number not in predicted]
    if input_only:
        yield f"The model was given the true {', '.join(input_only)} at every lead."


def _headline_rows(rows: ScoreRows) -> ScoreRows:
    longest = max(row["lead_hours"] for row in rows)
    return [row for row in rows if row["lead_hours"] in (*_HEADLINE_HOURS, longest)]


def _score_table(rows: ScoreRows) -> str:
    """A table with a line for each channel and lead, and the forecasts side by side."""
    columns: list[tuple[Score, str]] = []
    for score in SCORES:
        forecasts = FORECASTS if score.is_error_size else ("model",)
        columns.extend((score, forecast) for forecast in forecasts)

    grouped: dict[tuple[str, float], dict[str, Any]] = {}
    for row in rows:
        channel = with_units(row["channel"], row["units"])
        by_forecast = grouped.setdefault((channel, row["lead_hours"]), {})
        by_forecast[row["forecast"]] = row

    lines = []
    for (channel, lead_hours), by_forecast in grouped.items():
        numbers = [_number(by_forecast[forecast][score.name]) for score, forecast in columns]
        lines.append([channel, f"{lead_hours:g} h", *numbers, by_forecast["model"]["starts"]])
    titles = [f"{score.label} {forecast}" for score, forecast in columns]
    return _table(["channel", "lead", *titles, "starts"], lines)


def _channel_sections(model: TrainedModel, rows: ScoreRows, maps: dict[str, Any]) -> Iterator[str]:
    ds = model.ds
    for position, channel in enumerate(maps["channels"].tolist()):
        name = ds.channels[channel]
        channel_rows = [row for row in rows if row["channel"] == name]
        yield f"<h2>{escape(with_units(name, ds.units[channel]))}</h2>"
        yield _image(_draw_curves(channel_rows), "Scores by lead")
        yield _image(_draw_maps(model, maps, position), "Forecast and error maps")
    if len(model.forecaster.predicted) > MAPPED_CHANNELS:
        yield f"<p>Only the first {MAPPED_CHANNELS} channels are drawn.</p>"


def _draw_curves(rows: ScoreRows) -> str:
    """Each score of one channel against the lead, with a curve for each forecast."""
    with picture(len(SCORES), (12, 2.8)) as drawing:
        for axes, score in zip(drawing.axes, SCORES, strict=True):
            for forecast in FORECASTS:
                curve = [row for row in rows if row["forecast"] == forecast]
                leads = np.array([row["lead_hours"] for row in curve], float)
                values = np.array([row[score.name] for row in curve], float)  # None becomes NaN.
                axes.plot(leads, values, marker=".", label=forecast)
            title = score.label[0].upper() + score.label[1:]
            axes.set(title=title, xlabel="Lead (h)", xlim=(0, None))
            axes.grid(alpha=0.25)
            if score.is_error_size:
                axes.set_ylim(bottom=0)
        drawing.axes[0].legend()
    return drawing.address


def _draw_maps(model: TrainedModel, maps: dict[str, Any], position: int) -> str:
    """The four maps of the channel at this position among those that are mapped."""
    store = artifacts_of(model.ds).store
    lead = store.times.duration(int(maps["lead"]))
    truth = np.ma.masked_invalid(maps["truth"][position])
    truth_range = {"vmin": truth.filled(np.inf).min(), "vmax": truth.filled(-np.inf).max()}
    error = np.ma.masked_invalid(maps["error"][position])
    error_limit = np.abs(error.filled(0)).max() or 1
    error_style = {"cmap": "RdBu_r", "vmin": -error_limit, "vmax": error_limit}
    panels = (
        ("forecast", f"{lead} forecast", truth_range),
        ("truth", f"Truth, {maps['time']}", truth_range),
        ("error", "Forecast - truth", error_style),
        ("rmse", f"RMSE at {lead}, all starts", {"cmap": "magma_r", "vmin": 0}),
    )
    with picture(columns=2, size=(11, 5.6), rows=2) as drawing:
        for axes, (name, title, style) in zip(drawing.axes, panels, strict=True):
            map_panel(axes, store.grid, maps[name][position], title, **style)
    return drawing.address


def _event_sections(by_event: dict[str, ScoreRows]) -> Iterator[str]:
    for kind, rows in by_event.items():
        yield f"<h2>During events: {escape(kind)}</h2>"
        if rows:
            yield _score_table(_headline_rows(rows))
        else:
            yield "<p>No forecast is valid during one.</p>"


def _lineage_section(
    model: TrainedModel, result: dict[str, Any], lineage: dict[str, Any]
) -> Iterator[str]:
    versions = {
        "scores": result["version"],
        "weights": result["params_hash"],
        **dict(reversed(lineage["artifacts"].items())),
        "git revision of the run": lineage["started"]["git_revision"] or "none",
        "git revision of the build": lineage["build"]["git_revision"] or "none",
        "dataset settings": json.dumps(lineage["build"]["settings"], ensure_ascii=False),
        "training settings": json.dumps(model.facts["settings"], ensure_ascii=False),
    }
    yield "<h2>Lineage</h2>"
    yield _table([], versions.items())

    columns = ("file", "first", "last", "hash")
    files = []
    for file in lineage["files"]:
        files.append([file.get(column, "") for column in columns])
    details = "<details open>" if len(files) <= _MAX_UNFOLDED_FILES else "<details>"
    yield f"{details}<summary>Source files</summary>"
    yield _table(columns, files) + "</details>"


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    body = "".join(_table_row(row, "td") for row in rows)
    return f"<table>{_table_row(header, 'th')}{body}</table>"


def _table_row(cells: Sequence[Any], tag: str) -> str:
    content = "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells)
    return f"<tr>{content}</tr>"


def _image(address: str, description: str) -> str:
    return f'<img alt="{description}" src="{address}">'


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
