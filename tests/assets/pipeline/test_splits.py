"""Which frames each split gets, and the statistics and windows that follow from that."""

from itertools import pairwise

import jax
import numpy as np
import pytest
import xarray as xr
from archives import band_areas, weather, write_hdf5, write_netcdf
from hypothesis import given
from hypothesis import strategies as st

from wx_assets.pipeline.table.moments import fill_moments, mean_and_deviation, merge
from wx_training import Stream, WxError


def spans(ds):
    table = ds.events.groupby("split").agg({"start": "min", "end": "max", "steps": "sum"})
    return {s: (str(row.start)[:13], str(row.end)[:13], row.steps) for s, row in table.iterrows()}


def test_date_ranges_include_their_ends(site):
    splits = {
        "train": [[None, "2001-01"], ["2001-03-02T06", "2001-03-02T12:00"]],
        "spring": ["2001-03-03", None],
    }
    assert spans(site.built(weather(steps=260), splits=splits)) == {
        "train": ("2001-01-01 00", "2001-03-02 12", 126),
        "spring": ("2001-03-03 00", "2001-03-06 18", 16),
    }


@pytest.mark.parametrize(
    ("val", "message"),
    [
        ([2005, 2005], "'val' has no usable data.*2001-01-01T00:00 to 2001-01-10T18:00"),
        (["2001-02-30", None], "calendar has no 2001-02-30"),
    ],
)
def test_a_split_that_cannot_be_is_an_error(site, val, message):
    with pytest.raises(WxError, match=message):
        site.built(weather(), splits={"train": [None, "2001-01-05"], "val": val})


def test_with_no_splits_the_end_is_held_out(site):
    ds = site.built(weather(steps=200), splits=None)
    assert [spans(ds)[name][2] for name in ds.splits] == [160, 20, 20]
    assert "val starts at 2001-02-10T00:00" in site.warnings()[0]
    assert site.built(weather(steps=20)).splits == ("train",)


def test_with_no_splits_the_folders_decide(site):
    for year, folder in enumerate(("out_of_sample", "train", "test"), 2001):
        write_hdf5(site.data / folder / f"{year}.h5", weather(f"{year}-01-01"))
    years = {name: span[0][:4] for name, span in spans(site.built(splits=None)).items()}
    assert years == {"test": "2001", "train": "2002", "val": "2003"}


def test_new_data_moves_no_month_of_a_random_split(site):
    data, splits = weather(steps=700, freq="5D"), {"val_fraction": 0.2, "test_fraction": 0.2}
    before = site.built(data[100:500], splits=splits).events.set_index("id").split
    after = site.built(data).events.set_index("id").split
    assert after.index.is_unique
    assert after[before.index].tolist() == before.tolist()
    assert 0.45 < (after == "train").mean() < 0.75


def test_an_embargo_leaves_a_gap_after_each_split(site):
    splits = {
        "train": [[None, "2001-01-05"], ["2001-01-11", None]],
        "val": ["2001-01-06", "2001-01-10"],
    }
    ds = site.built(data := weather(steps=60), splits=splits, embargo="1d")
    used = [Stream(ds, name, 8, num_steps=0).window_times for name in ds.splits]
    np.testing.assert_array_equal(used[0], data.time[np.r_[:20, 44:60]])
    np.testing.assert_array_equal(used[1], data.time[24:40])


def test_with_an_embargo_too_new_data_moves_no_frame_of_a_random_split(site):
    def sides(data):
        ds = site.built(data, splits={"val_fraction": 0.3, "test_fraction": 0.2}, embargo="72h")
        times = [
            (t, name) for name in ds.splits for t in Stream(ds, name, 8, num_steps=0).window_times
        ]
        assert len(dict(times)) == len(times)
        return sorted(times)

    data = weather(steps=900, freq="D")
    before, after = sides(data[182:700]), sides(data)
    assert before == [row for row in after if data.time[182] <= row[0] < data.time[700]]
    gaps = {b[0] - a[0] for a, b in pairwise(after) if a[1] != b[1]}
    assert gaps == {np.timedelta64(4, "D")}


@pytest.mark.parametrize("weighting", ["area", "none"])
def test_statistics_match_brute_force(site, short_shards, weighting):
    data = weather("2001-01-20", 120).drop_isel(time=[30, 31])
    data[:, 1, :2, :3] = data[7, 2, 3] = np.nan
    data[50, 0] = np.nan  # A blank step, which takes the other channels with it.
    data[110, 2, 1, 1] = 1e30  # In val.
    splits = {"train": [None, "2001-02-13"], "val": ["2001-02-14", None]}
    ds = site.built(data, splits=splits, stats={"weighting": weighting, "strides": [3, 1]})
    regular = data.drop_isel(time=50).resample(time="6h").asfreq()
    train = regular.sel(time=slice(None, "2001-02-13")).astype(np.float64)
    weights = band_areas(data.lat) if weighting == "area" else xr.ones_like(data.lat)
    over = ("time", "lat", "lon")
    np.testing.assert_allclose(ds.stats["mean"], train.weighted(weights).mean(over), 1e-12)
    np.testing.assert_allclose(ds.stats["std"], train.weighted(weights).std(over), 1e-10)
    for name in ("min", "max", "count"):
        np.testing.assert_array_equal(ds.stats[name], getattr(train, name)(over))
    for stride in (1, 3):
        unbroken = train.notnull().any(("channel", "lat", "lon")).rolling(time=stride + 1).sum()
        change = (train - train.shift(time=stride)).where(unbroken == stride + 1).weighted(weights)
        found = ds.stats.sel(stride=stride)
        np.testing.assert_allclose(found.diff_mean, change.mean(over), atol=1e-12)
        np.testing.assert_allclose(found.diff_std, change.std(over), 1e-10)
    np.testing.assert_allclose(ds.area_weights[:, 0], (a := band_areas(data.lat)) / a.mean(), 1e-6)


@given(st.integers(0, 999), st.sampled_from([0, 1e8]), st.floats(0, 0.9), st.integers(1, 40))
def test_moments_hold_with_masks_and_a_large_offset(seed, offset, missing, width):
    random = np.random.default_rng(seed)
    fields = (offset + 30 * random.standard_normal((9, 4, width))).astype(np.float32)
    fields[1:][random.random(fields[1:].shape) < missing] = np.nan
    rows, present = random.random(4) + 0.01, ~np.isnan(fields)
    values = fields[present].astype(np.float64)
    weights = np.broadcast_to(rows[:, None], fields.shape)[present]
    mean = np.average(values, weights=weights)
    deviation = np.average((values - mean) ** 2, weights=weights) ** 0.5
    fill_moments(fields, rows, moments := np.zeros((9, 2, 3)))
    found = mean_and_deviation(merge(moments)[1])
    np.testing.assert_allclose(found, (mean, deviation), rtol=1e-8, atol=1e-9)


def test_unusable_steps_are_named_and_never_in_a_window(site):
    data = weather()
    data[4:6, 1], data[20, 2, 0, 0] = np.nan, np.inf
    ds = site.built(data)
    assert [warning.split(",")[0] for warning in site.warnings()] == [
        "data/all.nc: 'b' is blank at 2001-01-02T00:00 to 2001-01-02T06:00",
        "data/all.nc: 'c' holds infinities at 2001-01-06T00:00",
    ]
    starts = Stream(ds, batch_size=1, backend="numpy").window_times
    np.testing.assert_array_equal(starts, np.delete(data.time.values, [3, 4, 5, 19, 20, 39]))


def test_a_channel_that_is_always_blank_fails_the_build(site):
    write_netcdf(site.data / "f.nc", (data := weather()).where(data.channel == "b"))
    with pytest.raises(WxError, match=r"f\.nc: 'a' is blank.*\n.*'c' is blank"):
        site.build()


def test_monthly_steps_are_no_gaps(site):
    ds = site.built(weather(steps=30, freq="MS"))
    assert site.warnings() == []
    assert Stream(ds, batch_size=1, backend="numpy").num_windows == 29


def test_a_constant_channel_does_not_divide_by_zero(site):
    data = weather()
    data[:, 1] = 0.1
    ds = site.built(data)
    assert ds.stats["std"][1] == 0
    assert (ds.normalize(data.values)[:, 1] == 0).all()


def test_normalizing_is_the_same_under_jit_and_inverts(plain):
    _, ds, truth = plain
    mean, std = (ds.stats[name].values[:, None, None] for name in ("mean", "std"))
    normal = ds.normalize(truth.values)
    np.testing.assert_allclose(normal, (truth.values - mean) / std, atol=2e-5)
    np.testing.assert_array_equal(jax.jit(ds.normalize)(truth.values), normal)
    restored = jax.jit(lambda x: ds.denormalize(x, channels=["c", "a"]))(normal[:, [2, 0]])
    np.testing.assert_allclose(restored, truth[:, [2, 0]], rtol=1e-6)
    with pytest.raises(WxError, match="Pass `channels="):
        ds.denormalize(normal[:, :1])
