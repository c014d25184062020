"""The report of some forecasts' scores: one HTML page with tables, curves, maps and spectra."""

from collections.abc import Iterable, Iterator
from typing import Any

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_training.evaluate.page import folded, heading, image, number, page, paragraph, table
from wx_training.evaluate.plots import with_units
from wx_training.evaluate.report_plots import draw_curves, draw_maps, draw_ranks, draw_spectra
from wx_training.evaluate.score_definitions import SCORES, Score
from wx_training.evaluate.skill import FORECASTS, ScoreRows
from wx_training.evaluate.sums import MAPPED_CHANNELS

_HEADLINE_HOURS = (6, 24, 48, 72)


def render_report(
    title: str,
    introduction: Iterable[str],
    ds: Dataset,
    result: dict[str, Any],
    maps: dict[str, Any],
    ending: Iterable[str],
) -> str:
    """Make the page from the `result` of an evaluation on `ds`, and its error maps.

    `introduction` holds plain sentences, and `ending` pieces of HTML.
    """
    rows = result["scores"]
    parts = [
        paragraph(" ".join([*introduction, *_what_was_scored(ds, result)])),
        _score_table(_headline_rows(rows)),
        *_channel_sections(ds, result, maps),
        *_sections("Region", result["by_region"], "No forecast has a value there."),
        *_sections("During events", result["by_event"], "No forecast is valid during one."),
        heading("All scores"),
        folded("By channel and lead", _score_table(rows)),
        *ending,
    ]
    return page(title, parts)


def _what_was_scored(ds: Dataset, result: dict[str, Any]) -> Iterator[str]:
    starts = max(row["starts"] for row in result["scores"])
    period = artifacts_of(ds).index.artifact.details["splits"][result["split"]]
    yield (
        f"Scored on the split {result['split']} ({period['first']} to {period['last']}) from "
        f"{starts} start times. Scores are area-weighted and in physical units, as WeatherBench 2 "
        "defines them. The climatology is fitted to the training split."
    )
    if result["members"] > 1:
        yield (
            f"The ensemble has {result['members']} members. Its RMSE, ACC, bias, MAE and maps are "
            "those of their mean. The CRPS of a single forecast is its MAE."
        )
    if not result["spectra"]:
        yield "There are no zonal spectra, which need whole, evenly spaced rows along latitudes."


def _headline_rows(rows: ScoreRows) -> ScoreRows:
    longest = max(row["lead_hours"] for row in rows)
    return [row for row in rows if row["lead_hours"] in (*_HEADLINE_HOURS, longest)]


def _score_table(rows: ScoreRows) -> str:
    """A table with a line for each channel and lead. The baselines stand beside the RMSE."""
    columns: list[tuple[str, Score, str]] = []
    for score in SCORES:
        if score.name == "rmse":
            columns.extend((f"{score.label} {name}", score, name) for name in FORECASTS)
        elif score.name in rows[0]:
            columns.append((score.label, score, "model"))

    grouped: dict[tuple[str, float], dict[str, Any]] = {}
    for row in rows:
        channel = with_units(row["channel"], row["units"])
        by_forecast = grouped.setdefault((channel, row["lead_hours"]), {})
        by_forecast[row["forecast"]] = row

    lines = []
    for (channel, lead_hours), by_forecast in grouped.items():
        numbers = [number(by_forecast[forecast][score.name]) for _, score, forecast in columns]
        lines.append([channel, f"{lead_hours:g} h", *numbers, by_forecast["model"]["starts"]])
    return table(["channel", "lead", *(title for title, _, _ in columns), "starts"], lines)


def _channel_sections(ds: Dataset, result: dict[str, Any], maps: dict[str, Any]) -> Iterator[str]:
    store = artifacts_of(ds).store
    channels = [str(channel) for channel in maps["channels"]]
    for position, channel in enumerate(channels[:MAPPED_CHANNELS]):
        rows, spectra, ranks = (
            [row for row in result[name] if row["channel"] == channel]
            for name in ("scores", "spectra", "rank_histograms")
        )
        if not rows:
            continue
        yield heading(with_units(channel, rows[0]["units"]))
        yield image(draw_curves(rows), "Scores by lead")
        if maps["time"][position]:
            yield image(draw_maps(store, maps, position), "Forecast and error maps")
        if spectra:
            yield image(draw_spectra(spectra), "Zonal spectra")
        if ranks:
            yield image(draw_ranks(_headline_rows(ranks)), "Rank histograms")
    if len(channels) > MAPPED_CHANNELS:
        yield paragraph(f"Only the first {MAPPED_CHANNELS} channels are drawn.")


def _sections(kind: str, by_name: dict[str, ScoreRows], if_empty: str) -> Iterator[str]:
    for name, rows in by_name.items():
        yield heading(f"{kind}: {name}")
        yield _score_table(_headline_rows(rows)) if rows else paragraph(if_empty)
