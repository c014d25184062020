"""Statistics, events, the climatology and upkeep on a point grid, against NumPy."""

import dagster as dg
import numpy as np
import pytest
import xarray as xr
from point_archives import built_on_points, point_weather

from wx_assets.defs.data_metadata import stage_metadata
from wx_assets.defs.metadata_values import PageFiles
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.pipeline.repair import verify
from wx_catalog.upkeep.diff import diff
from wx_catalog.upkeep.export import export
from wx_training import WxError

TRUTH = point_weather()
TRUTH[:, 1, :5] = np.nan
AREAS = np.random.default_rng(0).uniform(1, 9, 60)
ACROSS_THE_SEAM = {"lat": [-30, 60], "lon": [-70, 70]}
EVENTS = {"warm": {"channel": "b", "reduce": "mean", "region": ACROSS_THE_SEAM, "above": 200.3}}


def by_area(data):
    return data.astype(np.float64).weighted(xr.DataArray(AREAS, dims="point"))


@pytest.mark.parametrize("encoding", ["float32", "lz4", "compact", "int16"])
def test_statistics_and_events_weigh_each_point_by_its_area(site, encoding):
    ds = built_on_points(site, TRUTH, AREAS, events=EVENTS, encoding=encoding)
    everywhere = ("time", "point")
    np.testing.assert_allclose(ds.stats["mean"], by_area(TRUTH).mean(everywhere), 1e-9)
    np.testing.assert_allclose(ds.stats["std"], by_area(TRUTH).std(everywhere), 1e-6)
    changes = by_area(TRUTH.diff("time")).std(everywhere)
    np.testing.assert_allclose(ds.stats["diff_std"][0], changes, 1e-4)
    median = by_area(TRUTH).quantile(0.5, dim=everywhere)
    np.testing.assert_allclose(ds.stats["quantiles"][500], median, atol=0.03)
    assert ds.stats["time_mean"].dims == ("channel", "point")
    np.testing.assert_allclose(ds.stats["time_mean"], TRUTH.mean("time"), 1e-6)

    inside = (TRUTH.lat >= -30) & (TRUTH.lat <= 60) & ((TRUTH.lon + 70) % 360 <= 140)
    is_warm = by_area(TRUTH[:, 1].where(inside)).mean("point").values > 200.3
    starts = TRUTH.time.values[np.diff(is_warm.astype(int), prepend=0) == 1]
    events = ds.events[ds.events.kind == "warm"]
    assert events.steps.sum() == is_warm.sum() > 0
    np.testing.assert_array_equal(events.start.values, starts)
    assert not verify(site.project, "era5", repair=False)["damaged"]


def test_the_climatology_is_each_points_daily_cycle(site):
    cycle = np.cos(np.pi / 2 * np.arange(40))[:, None, None] * np.arange(60)
    data = (TRUTH[0].drop_vars("time") + TRUTH.copy(data=cycle * np.ones((3, 1)))).transpose(
        *TRUTH.dims
    )
    ds = built_on_points(site, data.astype(np.float32), AREAS)
    np.testing.assert_allclose(ds.climatology(data.time.values[:4]), data[:4], atol=1e-3)


def test_statistics_are_borrowed_from_a_regular_grid_and_a_diff_names_both(site, plain):
    old = site.built(plain[2])
    ds = built_on_points(site, TRUTH, AREAS, stats={"version": old.version})
    np.testing.assert_array_equal(ds.stats["std"], old.stats["std"])
    was, now = diff(site.folder, old.version, ds.version)["grid"]
    assert "8x12" in was and "60 points" in now

    export(old, ["npy"], site.root / "stats", overwrite=False)
    ds = built_on_points(site, TRUTH, AREAS, stats={"folder": "stats", "weighting": "none"})
    np.testing.assert_allclose(ds.stats["std"], old.stats["std"], 1e-6)
    np.testing.assert_allclose(ds.stats["time_mean"], TRUTH.mean("time"), 1e-6)


def test_a_diff_finds_one_changed_point(site):
    old = built_on_points(site, TRUTH, AREAS)
    changed = TRUTH.copy()
    changed[4, 2, 17] += 1
    changes = diff(site.folder, old.version, built_on_points(site, changed, AREAS).version)
    assert (changes["grid"], changes["channels"]["changed"]) == (None, ["c"])
    assert [period["first"] for period in changes["times"]["changed"]] == ["2001-01-02T00:00"]


def test_all_is_exported_but_makanis_files(site):
    ds = built_on_points(site, TRUTH, AREAS)
    folder = site.root / "export"
    with pytest.raises(WxError, match=r"Makani's format `npy` needs rows and columns.* 60 points"):
        export(ds, ["npy"], folder, overwrite=False)
    (warning,) = export(ds, [], folder, overwrite=False)["warnings"]
    assert "Makani" in warning
    assert sorted(path.name for path in folder.iterdir()) == ["events.csv", "stats.nc"]
    xr.testing.assert_equal(xr.load_dataset(folder / "stats.nc"), ds.stats)


def test_the_ui_gets_a_map_and_the_recipes(site, truth):
    site.configure(regrid={"to": "O4"}, convert={"a": "degC"})
    result = build_dataset(BuildRequest(site.project, "era5"))
    for asset in ("zarr_store", "dataset"):
        with dg.DagsterInstance.ephemeral() as instance:
            metadata = stage_metadata(result, asset, PageFiles(site.project, instance))
        assert "data:image/png" in metadata["map"].value
        first = metadata["recipes"].records[0].data
        assert (first["channel"], first["units"]) == ("a", "degC")
        assert "regridded" in first["recipe"]
