"""Every statistic against brute force in float64, and what a changed split costs."""

import json
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from archives import Site, band_areas, weather, write_hdf5, write_netcdf
from hypothesis import given, settings
from hypothesis import strategies as st

from wx_catalog.upkeep.export import export
from wx_training import Stream, WxError


def weighted_mean_and_std(values, row_weights):
    """For each channel of (time, channel, lat, lon), by the textbook's two passes."""
    means, stds = [], []
    for fields in values.swapaxes(0, 1):
        present = ~np.isnan(fields)
        weights = np.broadcast_to(row_weights[:, None], fields.shape)[present]
        points = fields[present]
        mean = np.average(points, weights=weights)
        means.append(mean)
        stds.append(np.sqrt(np.average((points - mean) ** 2, weights=weights)))
    return np.array(means), np.array(stds)


def assert_matches_brute_force(stats, train, weights):
    """`train` has every step of its period, with NaN for those that are absent."""
    train, over = train.astype(np.float64), ("time", "lat", "lon")
    mean, std = weighted_mean_and_std(train.values, weights.values)
    np.testing.assert_allclose(stats["mean"], mean, 1e-9, 1e-9)
    np.testing.assert_allclose(stats["std"], std, 1e-6)
    np.testing.assert_allclose(stats["time_mean"], train.mean("time"), 1e-9, 1e-9)
    for name in ("min", "max", "count"):
        np.testing.assert_array_equal(stats[name], getattr(train, name)(over))
    present = train.notnull().any(("channel", "lat", "lon"))
    for stride in stats["stride"].values:
        unbroken = present.rolling(time=stride + 1).sum() == stride + 1
        change = (train - train.shift(time=stride)).where(unbroken)
        change_mean, change_std = weighted_mean_and_std(change.values, weights.values)
        np.testing.assert_allclose(stats.diff_std.sel(stride=stride), change_std, 1e-6)
        assert (abs(stats.diff_mean.sel(stride=stride) - change_mean) <= 1e-9 * std).all()
    assert stats["quantiles"].dims == ("quantile", "channel")
    levels = np.linspace(0, 1, 1001)
    for at in range(train.sizes["channel"]):
        values = np.ascontiguousarray(train.values[:, at])
        order = np.argsort(values, None)[: np.isfinite(values).sum()]
        ascending = values.ravel()[order]
        ranks = np.broadcast_to(weights.values[:, None], values.shape).ravel()[order].cumsum()
        ranks = np.insert(ranks / ranks[-1], 0, 0)
        found = stats["quantiles"].values[:, at]
        below = ranks[np.searchsorted(ascending, found, "left")]
        up_to = ranks[np.searchsorted(ascending, found, "right")]
        assert np.maximum(below - levels, levels - up_to).max() <= 0.002
        assert (np.diff(found) >= 0).all()


@pytest.fixture(scope="module")
def europe_site(tmp_path_factory):
    """One site for the tests on real ERA5, whose builds then share the store."""
    return Site(tmp_path_factory.mktemp("europe"))


@pytest.mark.parametrize("weighting", ["area", "none"])
def test_real_era5(europe_site, europe, real_data, weighting):
    splits, stats = (
        {"train": [1987, 2022], "val": 2023},
        {"weighting": weighting, "strides": [1, 4]},
    )
    ds = europe_site.built(source=str(real_data / "era5_europe"), splits=splits, stats=stats)
    years = [europe.sel(time=slice(*ends)) for ends in (("1987", "1989"), ("2020", "2022"))]
    train = xr.concat([years[0], years[0][:1] * np.nan, years[1]], "time").drop_vars("time")
    weights = np.cos(np.deg2rad(europe.lat)) ** (weighting == "area")
    assert_matches_brute_force(ds.stats, train, weights)
    assert (ds.stats.attrs["split"], ds.stats.attrs["weighting"]) == ("train", weighting)
    assert ds.stats.attrs["period"] == "1987-01-01T00:00 to 2022-12-31T18:00"
    between = ds.stats["quantiles"].interp(quantile=0.9995)
    np.testing.assert_allclose(between, ds.stats["quantiles"][-2:].mean("quantile"))


@mock.patch("os.fsync", lambda _: None)  # Nothing crashes here, and flushing is slow.
@settings(max_examples=15)
@given(
    seed=st.integers(0, 99),
    offset=st.sampled_from([0, 1e8]),
    gaps=st.sets(st.integers(1, 298), min_size=1, max_size=30),
    masked=st.sampled_from([0, 0.3]),
    cut=st.integers(1, 260),
    shape=st.sampled_from([(3, 4), (25, 48)]),
)
def test_gaps_masks_an_offset_files_and_workers(
    tmp_path_factory, seed, offset, gaps, masked, cut, shape
):
    random = np.random.default_rng(seed)
    data = weather("2001-11-20", 300, shape=shape, seed=seed)
    data[:, 0] = offset + 30 * (data[:, 0] - 100)
    data[:, 1] = np.maximum(data[:, 1] - 201, 0) ** 3  # Mostly zero, with a long tail.
    data[17, 2, 1, 1] = 1e12
    data.values[:, :, 1:][random.random(data[:, :, 1:].shape) < masked] = np.nan
    data[:, 0, 0, 0] = np.nan
    kept, stats = data.drop_isel(time=list(gaps)), {"strides": [1, 3]}
    whole, parts = (Site(tmp_path_factory.mktemp("stats")) for _ in range(2))
    write_hdf5(whole.data / "all.h5", kept)
    found = whole.built(stats=stats, executor={"workers": 1}).stats
    data[list(gaps)] = np.nan
    assert_matches_brute_force(found, data, band_areas(data.lat))
    write_hdf5(parts.data / "a.h5", kept[:cut])
    parts.configure(stats=stats, executor={"workers": 3}).build()
    write_hdf5(parts.data / "b.h5", kept[cut:])
    xr.testing.assert_identical(parts.built().stats, found)


def test_a_large_grid_is_measured_a_channel_and_a_batch_at_a_time(site, monkeypatch):
    monkeypatch.setattr("wx_assets.pipeline.stats.tally.BATCH_BYTES", 500_000)
    data = weather("2001-01-29", 20, shape=(181, 200))
    data[:, 1, :9] = np.nan
    ds = site.built(data, stats={"strides": [1, 5]})
    assert_matches_brute_force(ds.stats, data, band_areas(data.lat))


def test_a_huge_value_in_validation_moves_no_statistic(site, tmp_path):
    data = weather(steps=160)
    settings = {
        "splits": {"train": [None, "2001-01-20"], "val": ["2001-01-21", None]},
        "stats": {"strides": [1, 2], "normalize": {"b": "log", "c": "minmax"}},
    }
    clean = site.built(data, **settings)
    planted = data.copy()
    planted[80:82] = 1e30  # The very first steps of val.
    other = Site(tmp_path / "other").built(planted, **settings)
    xr.testing.assert_equal(other.stats, clean.stats)
    np.testing.assert_array_equal(other.normalize(data.values), clean.normalize(data.values))
    np.testing.assert_array_equal(
        other.climatology(data.time[:4]), clean.climatology(data.time[:4])
    )


def test_moving_a_boundary_of_twenty_years_reads_under_a_hundredth(site):
    data = weather("2001-01-01", 29_220, channels="a", shape=(3, 4))
    site.built(data, splits={"train": [2001, "2018-06-15"], "val": ["2018-06-16", None]})
    outcomes = site.configure(
        splits={"train": [2001, "2018-07-20"], "val": ["2018-07-21", None]}
    ).build()
    assert 0 < sum(each.store_bytes_read for each in outcomes.values()) < data.nbytes / 100
    assert sum(each.source_bytes_read for each in outcomes.values()) == 0


def test_a_sweep_leaves_the_latest_and_lives_beside_it(site):
    latest = site.built(weather(steps=80), stats={"strides": [2]})
    splits = "{train: [2001-01-01, 2001-01-10], val: [2001-01-11, null]}"
    result = site.command_json(
        "build", "--splits", splits, "--stats", "weighting: none", "--tag", "short"
    )
    swept = site.open(version="short")
    assert site.open().version == latest.version != swept.version == result["era5"]["version"]
    assert (swept.splits, swept.stats.attrs["weighting"]) == (("train", "val"), "none")
    assert swept.stats["stride"].values.tolist() == [2]
    assert (result["era5"]["source_bytes_read"], site.open().stats.attrs["weighting"]) == (
        0,
        "area",
    )
    assert (
        "--stats, line 2: stats: unknown key 'wait"
        in site.command("build", "--stats", "waiting: 1").stderr
    )
    with pytest.raises(WxError, match=r"strides \[2\], not 1. Add 1 to `stats: {strides"):
        Stream(swept, differences=True)


def test_the_climatology_is_the_least_squares_fit_and_is_small(europe_site, europe, real_data):
    site = europe_site
    ds = site.built(source=str(real_data / "era5_europe"), splits={"train": [1987, 2022]})
    assert not (site.home / "climatology").exists()

    def terms(time):
        year = (
            2 * np.pi * ((time.dt.dayofyear - 1 + time.dt.hour / 24) / time.dt.days_in_year).values
        )
        seasons = [f(n * year) for n in (1, 2, 3) for f in (np.sin, np.cos)] + [year * 0 + 1]
        return np.transpose(
            [s * (time.dt.hour.values == h) for s in seasons for h in (0, 6, 12, 18)]
        )

    train, times = europe.sel(time=slice(None, "2022")), europe.time[-1464::37]
    fit = np.linalg.lstsq(terms(train.time), train.values.reshape(len(train), -1).astype(float))[0]
    np.testing.assert_allclose(
        ds.climatology(times).reshape(len(times), -1), terms(times) @ fit, 2e-6
    )
    (path,) = site.home.glob("climatology/*/coefficients.npy")
    assert path.stat().st_size < europe.nbytes / 300


def test_a_short_record_has_no_seasons_in_its_climatology(site):
    data = weather(steps=120)
    data[:, 0, 0, 0] = np.nan
    expected = data.groupby("time.hour").mean().sel(hour=[6])
    np.testing.assert_allclose(site.built(data).climatology("2005-08-01T06"), expected, 1e-6)


def test_arrays_from_a_folder_follow_the_sources_channels(site):
    data, folder = weather(), site.root / "theirs"
    own = site.built(data, channels=["c", "a"]).stats
    folder.mkdir()
    for stem, values in (("global_means", [101, 202, 303]), ("global_stds", [4, 5, 6])):
        np.save(folder / f"{stem}.npy", np.reshape(values, (1, 3, 1, 1)).astype(np.float32))
    ds = site.built(channels=["c", "a"], stats={"folder": "theirs"})
    assert (ds.stats["mean"].values.tolist(), ds.stats["std"].values.tolist()) == (
        [303, 101],
        [6, 4],
    )
    assert ds.normalize(np.float32(309), "c") == 1
    for name in ("min", "diff_std", "quantiles", "time_mean"):
        xr.testing.assert_equal(ds.stats[name], own[name])
    np.save(folder / "global_means.npy", np.array([303, 202, 101.0]))
    assert "give 'c' a mean of 101" in site.warnings()[0]
    np.save(folder / "global_means.npy", np.zeros((1, 2, 1, 1)))
    with pytest.raises(
        WxError, match=r"means\.npy: has shape \(1, 2, 1, 1\), but the source has 3"
    ):
        site.build()


def test_fine_tuning_keeps_an_earlier_versions_normalization(site):
    data = weather()
    old = site.built(data, channels=["b", "a"], stats={"normalize": {"b": "log"}})
    new = site.built(data * 1.01, stats={"version": old.version, "strides": [1, 2]})
    np.testing.assert_array_equal(
        new.normalize(data.values)[:, [1, 0]], old.normalize(data.values[:, [1, 0]])
    )
    xr.testing.assert_equal(new.stats["diff_std"][0, :2], old.stats["diff_std"][0, ::-1])
    assert float(new.stats["mean"][2]) == pytest.approx(303, abs=0.3)
    assert np.isfinite(new.stats["diff_std"]).all()
    assert site.gc(0, dry_run=False)["removed"] == []
    write_netcdf(site.data / "all.nc", data, units="degC")
    with pytest.raises(WxError, match="'a' is in 'degC', but version .* has it in 'K'"):
        site.build()


def test_an_export_is_what_modulus_and_xarray_read(site, tmp_path):
    ds = site.built(data := weather(), stats={"strides": [1, 4]})
    assert len(site.command_json("export", "era5", "--to", "out")["files"]) == 12
    out = site.root / "out"
    for stem, values in (
        ("global_stds", ds.stats["std"]),
        ("time_diff_means_dt4", ds.stats["diff_mean"][1]),
    ):
        np.testing.assert_array_equal(
            np.load(out / f"{stem}.npy"), np.float32(values).reshape(1, 3, 1, 1), strict=True
        )
    assert np.load(out / "time_means.npy").shape == (1, 3, 5, 8)
    assert json.loads((out / "data.json").read_text())["dhours"] == 6
    xr.testing.assert_equal(xr.load_dataset(out / "stats.nc", engine="netcdf4"), ds.stats)
    write_hdf5(out / "2001.h5", data, bare=True)  # data.json now describes it.
    (out / "stats.nc").unlink()
    theirs = Site(tmp_path / "theirs").built(source=str(out), stats={"folder": str(out)})
    assert theirs.store_path.parent.name == ds.store_path.parent.name
    np.testing.assert_allclose(theirs.stats["std"], ds.stats["std"], 1e-7)
    with pytest.raises(WxError, match=r"global_means\.npy.*already there"):
        export(site.built(data + 1), ["npy"], out, overwrite=False)
