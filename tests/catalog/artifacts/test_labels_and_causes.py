"""`Dataset` follows xarray's labels, takes any times, and names the true cause of a failure."""

import datetime
import errno
import resource
import shutil
from pathlib import Path

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from archives import Site, weather

from wx_catalog.artifacts import manifest
from wx_catalog.times import TimeAxis
from wx_training import Stream, WxError, open_dataset


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    """A site, a dataset whose axes of space are as long as that of channels, and its truth."""
    data = weather(steps=12, shape=(3, 3))
    site = Site(tmp_path_factory.mktemp("cube"))
    ds = site.built(data, stats={"weighting": "none"})
    others = ("time", "lat", "lon")
    normal = (data - data.astype(float).mean(others)) / data.astype(float).std(others)
    return site, ds, data, normal


@pytest.fixture
def copied(site, cube):
    ignored = shutil.ignore_patterns("climatology")
    shutil.copytree(cube[0].root, site.root, dirs_exist_ok=True, ignore=ignored)
    return site.open()


VIEWS = {
    "reordered": lambda x: x.sel(channel=["c", "a", "b"]),
    "transposed": lambda x: x.transpose("time", "lat", "lon", "channel"),
    "subset": lambda x: x.sel(channel=["c", "a"]),
    "repeated": lambda x: x.sel(channel=["c", "c", "a"]),
    "scalar": lambda x: x[:3].sel(channel="b"),
    "point": lambda x: x[:, ::-1, 0, 0],
    "dataset": lambda x: x[:3].to_dataset("channel")[["c", "a"]],
    "variable": lambda x: x[:3].to_dataset("channel")["b"],
    "stacked": lambda x: x[:, ::-1].to_dataset("channel").to_dataarray(),
    "in a dataset": lambda x: x[:, ::-1].to_dataset(name="fields"),
    "unlabelled": lambda x: x.drop_vars("channel").transpose("channel", ...),
}


@pytest.mark.parametrize("view", VIEWS)
def test_normalizing_follows_the_labels(cube, view):
    _, ds, data, normal = cube
    found = ds.normalize(VIEWS[view](data))
    xr.testing.assert_allclose(found, VIEWS[view](normal), atol=1e-4)
    xr.testing.assert_allclose(ds.denormalize(found), VIEWS[view](data))


def test_a_labelled_array_gets_the_bits_of_a_plain_one(cube):
    _, ds, data, _ = cube
    np.testing.assert_array_equal(ds.normalize(ds.to_xarray()), ds.normalize(data.values))


def test_labels_that_do_not_tell_are_refused(cube):
    _, ds, data, _ = cube
    with pytest.raises(WxError, match="label 'x' is no channel"):
        ds.normalize(data.assign_coords(channel=["a", "x", "c"]))
    with pytest.raises(WxError, match="labelled with the channels a, b, but `channels` names b, c"):
        ds.normalize(data[:, :2], ["b", "c"])
    with pytest.raises(WxError, match="no label says which channels"):
        ds.normalize(data[:3, 0].drop_vars("channel"))


@pytest.mark.parametrize(
    "time",
    [
        "2001-03-01",
        b"2001-03-01T00Z",
        "2001-03-01T05:30+05:30",
        "2001-02-28 16:00:00-0800",
        np.datetime64("2001-03"),
        np.datetime64("2001-03-01", "ns"),
        datetime.date(2001, 3, 1),
        pd.Timestamp("2001-03-01T09", tz="Asia/Tokyo"),
        cftime.DatetimeNoLeap(2001, 3, 1),
        xr.DataArray(np.datetime64("2001-03-01", "ns")),
    ],
    ids=repr,
)
def test_each_way_to_write_a_time(time):
    axis = TimeAxis(np.zeros(0, np.int64))
    assert axis.parse(time) == axis.parse_all(time) == 983_404_800


def test_the_climatology_has_the_shape_of_its_times(cube):
    _, ds, data, _ = cube
    times = data.time.values
    flat = ds.climatology(times)
    np.testing.assert_array_equal(ds.climatology(times.reshape(6, 2)), flat.reshape(6, 2, 3, 3, 3))
    zoned = pd.DatetimeIndex(times, tz="UTC").tz_convert("America/Denver")
    np.testing.assert_array_equal(ds.climatology(zoned), flat)
    np.testing.assert_array_equal(ds.climatology(iter(times + np.timedelta64(1, "ms"))), flat)
    assert ds.climatology(times[0]).shape == (1, 3, 3, 3)
    assert ds.climatology([]).shape == (0, 3, 3, 3)
    with pytest.raises(WxError, match="'NaT' is no time"):
        ds.climatology([np.datetime64("NaT", "s")])


def test_a_version_that_gc_took_says_so(site, copied):
    stream = Stream(copied, batch_size=2, backend="numpy")
    site.open(run="elsewhere", output=site.root / "out")
    site.built(weather(steps=12, shape=(3, 3), seed=1))
    assert site.gc(0, dry_run=False)["removed"] == [copied.version]
    for read in (
        lambda: next(stream),
        lambda: Stream(copied),
        lambda: copied.to_xarray().values,
        lambda: copied.missing,
        lambda: copied.stats,
        lambda: copied.events,
        lambda: copied.climatology("2001-01-01"),
        lambda: site.open(run="elsewhere", output=site.root / "out"),
    ):
        with pytest.raises(WxError, match="was removed.*`wx gc`.*run=NAME") as raised:
            read()
        assert "repair" not in str(raised.value)


def test_a_catalog_that_was_moved_says_so(site, copied):
    site.catalog.rename(site.root / "moved")
    with pytest.raises(WxError, match="moved, deleted or unmounted"):
        copied.to_xarray().load()


def test_a_lack_of_permission_is_not_called_damage(site, copied, monkeypatch):
    def refuse(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr(np, "load", refuse)
    monkeypatch.setattr(manifest, "file_hash", refuse)
    monkeypatch.setattr(Path, "read_bytes", refuse)
    for read in (lambda: copied.missing, lambda: copied.stats, site.open):
        with pytest.raises(WxError, match="Permission denied.*Ask its owner"):
            read()


def test_a_path_that_is_not_the_catalog_is_not_told_to_build(cube):
    site = cube[0]
    for path in (site.home, site.home / "latest.json"):
        with pytest.raises(WxError, match="is not a catalog. Pass .*catalog,|is a file"):
            open_dataset(path, "era5")


def test_a_full_disk_is_an_error_and_leaves_nothing(site, copied):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for write in (lambda: site.open(run="r"), lambda: copied.climatology("2001-01-01")):
        with pytest.raises(WxError, match="cannot be written .File too large.. Free some space"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
            try:
                write()
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [*site.home.glob("runs/*"), *site.home.glob("climatology/*")] == []
