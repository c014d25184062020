"""Anyone's forecasts, from a function or a file, against float64 NumPy and xskillscore."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import xskillscore as xs
from archives import Site, band_areas, weather
from writers import grib_message

from wx_training import WxError, score
from wx_training.evaluate import given_forecasts

DATA = weather(steps=80, shape=(7, 12), channels=["t2m", "d2m"])
DATA[:, 1, 1, :3] = np.nan
SPLITS = {"train": [None, "2001-01-15"], "test": ["2001-01-16", None]}
STARTS = DATA.time.values[60:78]
LEADS = np.array([6, 12], "timedelta64[h]").astype("timedelta64[ns]")
MEMBERS = 4
AREA = (
    xr.ones_like(DATA[0, 0], float).reset_coords(drop=True) * band_areas(DATA.lat.values)[:, None]
)


def truth_of(data):
    """(time, prediction_timedelta, channel, lat, lon), where `time` is the start."""
    by_lead = [data.sel(time=STARTS + lead).assign_coords(time=STARTS) for lead in LEADS]
    return xr.concat(by_lead, pd.Index(LEADS, name="prediction_timedelta")).transpose("time", ...)


TRUTH = truth_of(DATA)
ENSEMBLE = TRUTH.expand_dims(member=np.arange(MEMBERS), axis=1).copy()
ENSEMBLE += np.random.default_rng(1).normal(0.3, 1, ENSEMBLE.shape).astype("f4")
SINGLE = ENSEMBLE.isel(member=0, drop=True)


def as_file(forecasts, units="K"):
    dataset = forecasts.to_dataset("channel").copy()
    for variable in dataset.data_vars.values():
        variable.attrs["units"] = units
    return dataset


def ensemble_forecast(state, lead_hours):
    chosen = ENSEMBLE.sel(time=state.time[-1].values, drop=True)
    valid = state.time[-1].values + LEADS
    return chosen.rename(prediction_timedelta="time").assign_coords(time=valid)


def of_model(rows):
    table = pd.DataFrame(rows)
    return table[table.forecast == "model"].set_index(["channel", "lead_hours"])


def expected_scores(forecasts, truth, area):
    """Each score's definition, spelled out. Both are of one channel and lead."""

    def mean(values):
        return float(values.weighted(area).mean(["lat", "lon"]).mean())

    errors = forecasts.astype(float) - truth
    of_mean = errors.mean("member")
    count = errors.sizes["member"]
    pairs = abs(errors - errors.rename(member="other")).sum(["member", "other"], skipna=False)
    rmse = mean(of_mean**2) ** 0.5
    scores = {"rmse": rmse, "mae": mean(abs(of_mean)), "bias": mean(of_mean)}
    if count > 1:
        scores["crps"] = mean(abs(errors).mean("member") - pairs / (2 * count * (count - 1)))
        scores["spread"] = mean(errors.var("member", ddof=1, skipna=False)) ** 0.5
        scores["spread_skill"] = ((count + 1) / count) ** 0.5 * scores["spread"] / rmse
    return scores


def assert_scores(rows, forecasts, area=AREA, truth=TRUTH):
    found = of_model(rows)
    if "member" not in forecasts.dims:
        forecasts = forecasts.expand_dims("member")
    assert len(found) == forecasts.sizes["channel"] * len(LEADS)
    for (channel, hours), row in found.iterrows():
        place = {"channel": channel, "prediction_timedelta": np.timedelta64(hours, "h")}
        expected = expected_scores(forecasts.sel(place), truth.sel(place), area)
        assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4, abs=3e-5)
        assert row.starts == len(STARTS)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("given"))
    site.built(DATA, splits=SPLITS)
    return site


@pytest.fixture(scope="module")
def scored(site):
    regions = {"across the meridian": {"lat": [0, 60], "lon": [-40, 70]}}
    return score(site.open(), ensemble_forecast, lead_hours=12, regions=regions)


@pytest.fixture
def evaluate(site, monkeypatch):
    """The command, without its report, which is slow."""
    monkeypatch.setattr(given_forecasts, "render_report", lambda *_: "")
    return lambda *arguments: site.command_json("evaluate", "era5", "--forecasts", *arguments)


def test_an_ensembles_scores_follow_their_definitions(scored):
    assert_scores(scored, ENSEMBLE)


def test_fair_crps_is_xskillscores_without_its_bias(scored):
    forecasts, truth = (each[..., 0, 0, :, :].astype(float) for each in (ENSEMBLE, TRUTH))
    biased = float(xs.crps_ensemble(truth, forecasts, dim=["lat", "lon"], weights=AREA).mean())
    error = float(abs(forecasts - truth).weighted(AREA).mean())
    fair = error - (error - biased) * MEMBERS / (MEMBERS - 1)
    assert of_model(scored).crps["t2m", 6] == pytest.approx(fair, rel=1e-5)


def test_regions(scored):
    lat, lon = AREA.lat, AREA.lon
    masks = {
        "tropics": abs(lat) <= 20,
        "northern_extratropics": lat >= 20,
        "southern_extratropics": lat <= -20,
        "across the meridian": (lat >= 0) & (lat <= 60) & ((lon <= 70) | (lon >= 320)),
    }
    assert list(scored.attrs["by_region"]) == list(masks)
    for name, mask in masks.items():
        assert_scores(scored.attrs["by_region"][name], ENSEMBLE, AREA * mask)


def test_rank_histograms_count_the_members_below_the_truth(scored):
    ranks = (ENSEMBLE < TRUTH).sum("member")[:, 0, 0]
    expected = [float((ranks == rank).weighted(AREA).mean()) for rank in range(MEMBERS + 1)]
    assert scored.attrs["rank_histograms"][0]["shares"] == pytest.approx(expected, abs=1e-6)


def test_zonal_spectra_are_weatherbench_2s(scored):
    def spectrum(fields):
        energy = abs(np.fft.rfft(fields.values.astype(float), norm="forward")) ** 2
        energy[..., 1:] *= 2
        energy *= 2 * np.pi * 6_371_000 * np.cos(np.deg2rad(DATA.lat.values))[:, None]
        by_row = energy.reshape(-1, *energy.shape[-2:]).mean(0)
        return np.average(by_row, axis=0, weights=band_areas(DATA.lat.values))

    found = scored.attrs["spectra"][0]
    assert (found["channel"], found["lead_hours"], found["wavenumbers"]) == ("t2m", 6, [*range(7)])
    np.testing.assert_allclose(found["model"], spectrum(ENSEMBLE[:, :, 0, 0]), rtol=1e-4)
    np.testing.assert_allclose(found["truth"], spectrum(TRUTH[:, 0, 0]), rtol=1e-4)


def test_a_function_that_repeats_the_state_scores_as_persistence(site):
    table = score(site.open(), lambda state, _: np.repeat(state.values, 2, 0), lead_hours=12)
    by_forecast = table.pivot_table("rmse", ["channel", "lead_hours"], "forecast")
    np.testing.assert_array_equal(by_forecast.model, by_forecast.persistence)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda state: state, "a function of `state` and `lead_hours`"),
        (lambda state, _: state.values, r"has the shape \(1, 2, 7, 12\), not \(2, 2, 7, 12\)"),
        (lambda state, _: state, "must have the time 2001-01-16T06:00 once"),
        (lambda *given: ensemble_forecast(*given).sortby("lat"), "does not lie on the grid"),
        (lambda *given: ensemble_forecast(*given) * np.inf, "not finite after 6 h"),
    ],
)
def test_a_function_whose_forecasts_do_not_fit_is_refused(site, function, message):
    with pytest.raises(WxError, match=message):
        score(site.open(), function, lead_hours=12)


def test_an_ensemble_in_zarr_is_scored_in_blocks_and_gets_a_report(site, monkeypatch):
    monkeypatch.setattr(given_forecasts, "BLOCK_BYTES", 5 * 2 * 4 * MEMBERS * AREA.size)
    as_file(ENSEMBLE).rename(member="number").to_zarr(site.root / "<b>.zarr", zarr_format=2)
    result = site.command_json("evaluate", "era5", "--forecasts", "<b>.zarr")
    assert (result["members"], result["split"]) == (MEMBERS, "test")
    assert_scores(result["scores"], ENSEMBLE)
    page = Path(result["report"]).read_text()
    assert ("<b>" in page, page.count('alt="Rank histograms"')) == (False, 2)


def test_netcdf_in_other_units_and_another_order_of_points(site, evaluate):
    turned = (SINGLE.astype(float) - 273.15).assign_coords(lon=(SINGLE.lon + 180) % 360 - 180)
    as_file(turned.sortby(["lat", "lon"]), "degC").to_netcdf(site.root / "celsius.nc")
    assert_scores(evaluate("celsius.nc")["scores"], SINGLE)


def test_a_finer_grid_is_regridded(site, evaluate):
    """Each cell is cut into three along its row, around a mean that is the cell's own value."""
    fine = SINGLE.sel(channel=["t2m"]).isel(lon=np.arange(36) // 3)
    fine = fine.assign_coords(lon=np.arange(-1, 35) * 10.0) + np.tile([1, -2, 1], 12)
    as_file(fine).to_netcdf(site.root / "fine.nc")
    assert_scores(evaluate("fine.nc")["scores"], SINGLE.sel(channel=["t2m"]))


def test_an_ensemble_in_grib(site, evaluate):
    forecasts = ENSEMBLE.sel(channel=["t2m"])
    with (site.root / "ensemble.grib").open("wb") as file:
        for start, member, lead in np.ndindex(forecasts.shape[:3]):
            keys = {"productDefinitionTemplateNumber": 1, "number": member, "step": 6 + 6 * lead}
            file.write(grib_message(forecasts[start, member, lead, 0], "t2m", **keys))
    assert_scores(evaluate("ensemble.grib")["scores"], forecasts)


def test_running_totals_become_sums_over_the_step(tmp_path, monkeypatch):
    monkeypatch.setattr(given_forecasts, "render_report", lambda *_: "")
    rain = (abs(DATA[:, :1] - 100)).assign_coords(channel=["tp"])
    site = Site(tmp_path)
    site.built(rain, splits=SPLITS, accumulate={"tp": "6h"})
    sums = truth_of(rain) * 1.5
    as_file(sums.cumsum("prediction_timedelta")).to_netcdf(tmp_path / "f.nc")
    given = "{path: f.nc, sums: running}"
    result = site.command_json("evaluate", "era5", "--forecasts", given)
    assert_scores(result["scores"], sums, truth=truth_of(rain))


@pytest.mark.parametrize(
    ("forecasts", "message"),
    [
        (as_file(DATA), "has valid times, but no start and lead"),
        (as_file(SINGLE).rename(t2m="x", d2m="y"), "Match the names with `rename`"),
        (as_file(SINGLE, "m s-1"), "cannot be converted to the dataset's 'K'"),
        (
            as_file(SINGLE).assign_coords(time=STARTS + np.timedelta64(400, "D")),
            "no forecast starts and ends at steps of one split",
        ),
    ],
)
def test_a_file_that_cannot_be_scored_says_why(site, tmp_path, forecasts, message):
    forecasts.to_netcdf(tmp_path / "odd.nc")
    done = site.command("evaluate", "era5", "--forecasts", tmp_path / "odd.nc")
    assert done.returncode == 1
    assert "odd.nc" in done.stderr
    assert message in " ".join(done.stderr.split())


def test_gaps_in_a_file_are_left_out_with_a_warning(site, evaluate):
    forecasts = SINGLE.where(SINGLE.lat != 0)
    as_file(forecasts).to_netcdf(site.root / "gaps.nc")
    assert_scores(evaluate("gaps.nc")["scores"], forecasts)
    assert "14% of t2m" in site.command("evaluate", "era5", "--forecasts", "gaps.nc").stderr
