"""How a dataset shows itself, its static fields' statistics, and normalizing on any grid."""

import numpy as np
import pytest
import xarray as xr
from archives import Site, band_areas, weather, write_netcdf
from matplotlib.figure import Figure
from point_archives import built_on_points, point_weather

from wx_training import WxError

CHANNELS = ["z_500", "z_850", "t<b>$"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("views"))
    truth = weather(steps=12, channels=CHANNELS)
    data = truth.to_dataset("channel")
    height = truth[0, 0].reset_coords(drop=True)
    data = data.assign(height=height.where(height.lat < 60), flat=height * 0 + 0.1)
    write_netcdf(site.data / "all.nc", data)
    splits = {"train": [None, "2001-01-02"], "val": ["2001-01-03", None]}
    return site.built(splits=splits, channels=CHANNELS), truth


@pytest.fixture(scope="module")
def on_points(tmp_path_factory):
    truth = point_weather(steps=8, channels=["z_500", "z_850", "t"])
    return built_on_points(Site(tmp_path_factory.mktemp("points")), truth), truth


def test_text_and_html_tell_the_period_grid_channels_and_splits(built, on_points):
    ds, _ = built
    facts = ["2001-01-01T00:00 to 2001-01-03T18:00, every 6 h", "5x8 (latitude 90 to -90"]
    facts += ["z on 2 levels (K)", "flat, height", "val: 4 steps, 2001-01-03T00:00 to"]
    for fact in facts:
        assert fact in repr(ds)
        assert fact in ds._repr_html_()
    assert "t&lt;b&gt;$" in ds._repr_html_()
    assert "t<b>$" not in ds._repr_html_()
    assert "8 steps, 3 channels, 60 points>" in repr(on_points[0])


def test_times_and_a_split(built):
    ds, truth = built
    np.testing.assert_array_equal(ds.times, truth.time)
    np.testing.assert_array_equal(ds.to_xarray(split="val"), truth[8:])
    np.testing.assert_array_equal(ds.to_xarray(split="val").time, truth.time[8:])
    with pytest.raises(WxError, match="no split 'test'"):
        ds.to_xarray(split="test")


def test_static_statistics_are_by_area_and_leave_out_missing_points(built):
    ds, truth = built
    height = truth[0, 0].astype(float).where(truth.lat < 60)
    by_area = height.weighted(xr.DataArray(band_areas(truth.lat.values), dims="lat"))
    expected = [by_area.mean(), by_area.std(), height.min(), height.max()]
    np.testing.assert_allclose(ds.static_stats.sel(static_field="height").to_array(), expected)
    normalized = (height - by_area.mean()) / by_area.std()
    np.testing.assert_allclose(ds.normalized_static["height"], normalized, rtol=1e-6)
    assert not ds.normalized_static["flat"].any()


def test_a_plot_shows_the_field_that_is_asked_for(built, on_points):
    ds, truth = built
    figure = ds.plot("t<b>$", time="2001-01-02")
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array()[::-1], truth[4, 2])
    assert figure.axes[0].get_title() == "t<b>$ at 2001-01-02T00:00"
    assert figure.canvas.manager is None
    assert figure._repr_png_().startswith(b"\x89PNG")
    axes = Figure().add_subplot()
    assert ds.plot("height", ax=axes, vmin=0) is axes.figure
    assert axes.images[0].get_clim()[0] == 0
    ds, truth = on_points
    assert set(ds.plot("t").axes[0].images[0].get_array().compressed()) == set(truth.values[-1, 2])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("z", {}, "several levels"),
        ("hight", {}, "Did you mean 'height'"),
        ("height", {"time": "2001-01-01"}, "has no time"),
        ("z_500", {"time": "2001-01-01T05"}, "nearest is 2001-01-01T06:00"),
        ("z_500", {"camp": "gray"}, "Did you mean 'cmap'"),
        ("z_500", {"cmap": "nothing"}, "nothing"),
    ],
)
def test_a_plot_of_what_is_not_there_is_refused(built, name, options, message):
    with pytest.raises(WxError, match=message):
        built[0].plot(name, **options)


@pytest.mark.parametrize("fixture", ["built", "on_points"])
def test_normalizing_by_position_label_and_variable(request, fixture):
    ds, truth = request.getfixturevalue(fixture)
    expected = ((truth - ds.stats["mean"]) / ds.stats["std"]).values
    z = truth[:, 1::-1].rename(channel="level").assign_coords(level=[850, 500])
    unlabelled = xr.DataArray(truth.values)
    for found, wanted in [
        (ds.normalize(truth.values), expected),
        (ds.normalize(truth), expected),
        (ds.normalize(unlabelled), expected),
        (ds.normalize(truth.values[:, :2], "z"), expected[:, :2]),
        (ds.normalize(truth.values[:, 1], "z_850"), expected[:, 1]),
        (ds.normalize(z.to_dataset(name="z")).z, expected[:, 1::-1]),
        (ds.normalize(z.sel(level=850), "z"), expected[:, 1]),
        (ds.denormalize(expected), truth),
    ]:
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    with pytest.raises(WxError, match=r"Expected \[..., 2, "):
        ds.normalize(truth.values, "z")
    with pytest.raises(WxError, match="'z_700' is no channel"):
        ds.normalize(z.assign_coords(level=[700, 500]).rename("z"))


def test_statistics_and_climatology_have_the_axis_point(on_points):
    ds, truth = on_points
    np.testing.assert_allclose(ds.stats.time_mean, truth.mean("time"), rtol=1e-6)
    np.testing.assert_allclose(ds.climatology(ds.times).mean(0), truth.mean("time"), rtol=1e-5)


def test_neighbours_are_the_nearest_on_the_sphere(on_points):
    ds, _ = on_points
    lat, lon = np.deg2rad(ds.lat), np.deg2rad(ds.lon)
    cosines = np.outer(np.sin(lat), np.sin(lat))
    cosines += np.outer(np.cos(lat), np.cos(lat)) * np.cos(lon[:, None] - lon)
    np.testing.assert_array_equal(ds.neighbours(3), np.argsort(-cosines)[:, 1:4])
