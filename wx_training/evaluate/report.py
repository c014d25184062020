"""One HTML file that needs nothing else: skill curves, maps, tables and lineage."""

import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import artifacts_of
from wx_training.evaluate.plots import draw_map, picture, with_units
from wx_training.evaluate.skill import FORECASTS, MAPPED_CHANNELS
from wx_training.evaluate.trained import TrainedModel

Rows = list[dict[str, Any]]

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


def report(
    trained: TrainedModel, result: dict[str, Any], maps: dict[str, Any], lineage: dict[str, Any]
) -> str:
    title = escape(f"Run {result['run']} on {trained.ds.name}")
    parts = [
        f"<h1>{title}</h1>",
        *(f"<p>{escape(text)}</p>" for text in _introduction(trained, result)),
        _table_of(_headline(result["scores"])),
        *_channels(trained, result["scores"], maps),
        *_events(result["by_event"]),
        "<h2>All scores</h2>",
        f"<details><summary>By channel and lead</summary>{_table_of(result['scores'])}</details>",
        *_lineage(result, trained, lineage),
    ]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{_STYLE}</style>\n" + "\n".join(parts) + "</html>\n"
    )


def _introduction(trained: TrainedModel, result: dict[str, Any]) -> Iterator[str]:
    starts = max(row["starts"] for row in result["scores"])
    period = artifacts_of(trained.ds).index.artifact.details["splits"][result["split"]]
    yield (
        f"The checkpoint of step {result['step']}, scored on the split {result['split']} "
        f"({period['first']} to {period['last']}) from {starts} "
        "start times. Scores are area-weighted and in physical units, as WeatherBench 2 defines "
        "them. The climatology is fitted to the training split."
    )
    if rim := trained.settings.rim:
        yield f"The model was given true values on a rim of {rim} points, which is not scored."
    if given := [
        c for at, c in enumerate(trained.ds.channels) if at not in trained.forecaster.predicted
    ]:
        yield f"The model was given the true {', '.join(given)} at every lead."


def _headline(rows: Rows) -> Rows:
    last = max(row["lead_hours"] for row in rows)
    return [row for row in rows if row["lead_hours"] in (*_HEADLINE_HOURS, last)]


def _table_of(rows: Rows) -> str:
    by_lead: dict[tuple[str, float], dict[str, Any]] = {}
    for row in rows:
        name = with_units(row["channel"], row["units"])
        by_lead.setdefault((name, row["lead_hours"]), {})[row["forecast"]] = row
    header = [
        "channel",
        "lead",
        *(f"RMSE {name}" for name in FORECASTS),
        "ACC model",
        "bias model",
        "starts",
    ]
    lines = []
    for (name, lead), each in by_lead.items():
        numbers = [
            *(each[f]["rmse"] for f in FORECASTS),
            each["model"]["acc"],
            each["model"]["bias"],
        ]
        lines.append([name, f"{lead:g} h", *map(_number, numbers), each["model"]["starts"]])
    return _table(header, lines)


def _channels(trained: TrainedModel, rows: Rows, maps: dict[str, Any]) -> Iterator[str]:
    ds, store = trained.ds, artifacts_of(trained.ds).store
    lead = store.times.duration(int(maps["lead"]))
    for at, channel in enumerate(maps["channels"].tolist()):
        name = ds.channels[channel]
        yield f"<h2>{escape(with_units(name, ds.units[channel]))}</h2>"
        yield _image(_curves([row for row in rows if row["channel"] == name]), "Scores by lead")
        truth, error = (
            np.ma.masked_invalid(maps["truth"][at]),
            np.ma.masked_invalid(maps["error"][at]),
        )
        shared = {"vmin": truth.filled(np.inf).min(), "vmax": truth.filled(-np.inf).max()}
        most = np.abs(error.filled(0)).max() or 1
        with picture(4, (12, 2.6)) as drawn:
            panels = (
                ("forecast", f"{lead} forecast", shared),
                ("truth", f"Truth, {maps['time']}", shared),
                ("error", "Forecast - truth", {"cmap": "RdBu_r", "vmin": -most, "vmax": most}),
                ("rmse", f"RMSE at {lead}, all starts", {"cmap": "magma_r", "vmin": 0}),
            )
            for axes, (key, title, style) in zip(drawn.axes, panels, strict=True):
                draw_map(axes, store.grid, maps[key][at], title, **style)
        yield _image(drawn.address, "Forecast and error maps")
    if len(trained.forecaster.predicted) > MAPPED_CHANNELS:
        yield f"<p>Only the first {MAPPED_CHANNELS} channels are drawn.</p>"


def _curves(rows: Rows) -> str:
    with picture(3, (12, 2.8)) as drawn:
        for axes, metric in zip(drawn.axes, ("RMSE", "ACC", "Bias"), strict=True):
            for forecast in FORECASTS:
                own = [
                    (row["lead_hours"], row[metric.lower()])
                    for row in rows
                    if row["forecast"] == forecast
                ]
                axes.plot(*np.array(own, float).reshape(-1, 2).T, marker=".", label=forecast)
            axes.set(title=metric, xlabel="Lead (h)", xlim=(0, None))
            axes.grid(alpha=0.25)
        drawn.axes[0].set_ylim(bottom=0)
        drawn.axes[0].legend()
    return drawn.address


def _events(by_event: dict[str, Rows]) -> Iterator[str]:
    for kind, rows in by_event.items():
        yield f"<h2>During events: {escape(kind)}</h2>"
        yield _table_of(_headline(rows)) if rows else "<p>No forecast is valid during one.</p>"


def _lineage(
    result: dict[str, Any], trained: TrainedModel, lineage: dict[str, Any]
) -> Iterator[str]:
    facts = {
        "scores": result["version"],
        "weights": result["params_hash"],
        **dict(reversed(lineage["artifacts"].items())),
        "git revision of the run": lineage["started"]["git_revision"] or "none",
        "git revision of the build": lineage["build"]["git_revision"] or "none",
        "dataset settings": json.dumps(lineage["build"]["settings"], ensure_ascii=False),
        "training settings": json.dumps(trained.facts["settings"], ensure_ascii=False),
    }
    files = (
        [file.get(key, "") for key in ("file", "first", "last", "hash")]
        for file in lineage["files"]
    )
    yield "<h2>Lineage</h2>"
    yield _table([], facts.items())
    yield f"<details{' open' * (len(lineage['files']) <= 50)}><summary>Source files</summary>"
    yield _table(["file", "first", "last", "hash"], files) + "</details>"


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{line(header, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"


def _image(address: str, text: str) -> str:
    return f'<img alt="{text}" src="{address}">'


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
