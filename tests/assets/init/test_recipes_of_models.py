"""`wx init --recipe`, on archives in which each field's values say which field it is."""

import eccodes
import numpy as np
import pytest
import xarray as xr
from writers import grib_message

from wx_assets.init.inspection import init_project
from wx_assets.init.recipe_file import FOLDER
from wx_training import Stream, WxError
from wx_training.train.channel_roles import ChannelRoles

L13 = [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
L37 = [1, 2, 3, 5, 7, 10, 20, 30, 50, 70, *range(100, 250, 25), *range(250, 750, 50)]
L37 += range(750, 1001, 25)


def on(variables, levels):
    return [f"{variable}_{level}" for variable in variables for level in levels]


GRAPHCAST_SURFACE = ["2t", "msl", "10v", "10u", "tp"]
SFNO_SURFACE = ["10u", "10v", "100u", "100v", "2t", "sp", "msl", "tcwv"]
AIFS_SURFACE = ["10u", "10v", "2d", "2t", "msl", "skt", "sp", "tcw", "tp", "cp"]
# As published: the channels, their count, the static fields, the rows' spacing and the history.
MODELS = {
    "weatherbench": (["z_500", "t_850"], 2, [], 5.625, 1),
    "graphcast-small": (on("tzuvwq", L13) + GRAPHCAST_SURFACE, 83, ["lsm", "z"], 1, 2),
    "graphcast": (on("tzuvwq", L37) + GRAPHCAST_SURFACE, 227, ["lsm", "z"], 0.25, 2),
    "pangu": (
        [*on("zqtuv", L13[::-1]), "msl", "10u", "10v", "2t"],
        69,
        ["lsm", "slt", "z"],
        0.25,
        1,
    ),
    "sfno": (SFNO_SURFACE + on("uvztq", L13), 73, ["lsm", "z"], 0.25, 1),
    "aifs": (on("qtuvwz", L13) + AIFS_SURFACE, 88, ["lsm", "sdor", "slor", "z"], 0.935, 2),
}
WEIGHTS = {
    "weatherbench": {"z_500": 1, "t_850": 1},
    "graphcast-small": {"z_500": 500 / np.mean(L13) / 13, "2t": 1, "tp": 0.1},
    "graphcast": {"q_1": 1 / np.mean(L37) / 37, "2t": 1, "10u": 0.1},
    "pangu": {"z_50": 3, "v_1000": 0.54, "msl": 1.5 / 4, "10u": 0.77 / 4, "2t": 3 / 4},
    "sfno": {"t_850": 0.85, "2t": 1, "tcwv": 0.1},
    "aifs": {"z_50": 0.2 * 12, "t_500": 0.5 * 6, "w_1000": 0.001, "sp": 10, "tp": 0.025},
}
# By ECMWF's name: a usual value, the units, and the names of Copernicus and of WeatherBench 2.
ALOFT = {
    "z": (5e4, "m**2 s**-2", "z", "geopotential"),
    "t": (250, "K", "t", "temperature"),
    "u": (9, "m s**-1", "u", "u_component_of_wind"),
    "v": (2, "m s**-1", "v", "v_component_of_wind"),
    "w": (0.1, "Pa s**-1", "w", "vertical_velocity"),
    "q": (1e-3, "kg kg**-1", "q", "specific_humidity"),
}
SURFACE = {
    "2t": (285, "K", "t2m", "2m_temperature"),
    "2d": (275, "K", "d2m", "2m_dewpoint_temperature"),
    "skt": (295, "K", "skt", "skin_temperature"),
    "10u": (3, "m s**-1", "u10", "10m_u_component_of_wind"),
    "10v": (4, "m s**-1", "v10", "10m_v_component_of_wind"),
    "100u": (5, "m s**-1", "u100", "100m_u_component_of_wind"),
    "100v": (6, "m s**-1", "v100", "100m_v_component_of_wind"),
    "msl": (101e3, "Pa", "msl", "mean_sea_level_pressure"),
    "sp": (99e3, "Pa", "sp", "surface_pressure"),
    "tcw": (21, "kg m**-2", "tcw", "total_column_water"),
    "tcwv": (20, "kg m**-2", "tcwv", "total_column_water_vapour"),
}
SUMS = {
    "tp": (2e-4, "m", "tp", "total_precipitation_6hr"),
    "cp": (1e-4, "m", "cp", "convective_precipitation_6hr"),
}
STATIC = {
    "z": (900, "m**2 s**-2", "z", "geopotential_at_surface"),
    "lsm": (0.5, "(0 - 1)", "lsm", "land_sea_mask"),
    "slt": (3, "~", "slt", "soil_type"),
    "sdor": (40, "m", "sdor", "standard_deviation_of_orography"),
    "slor": (0.01, "~", "slor", "slope_of_sub_gridscale_orography"),
}
COPERNICUS, WEATHERBENCH = 2, 3
HOURS = xr.date_range("2020-01-01T01", periods=18, freq="1h")
STEPS = HOURS[5::6]
AREA = xr.DataArray(
    np.ones((7, 7)), {"latitude": np.arange(57.0, 38, -3), "longitude": np.arange(7.0) * 3}
)
PATTERN = AREA + 1e-4 * np.random.default_rng(0).random(AREA.shape)
LEVELS = xr.DataArray(1 + np.array(L37) / 1e4, {"level": L37})


def trend(times):
    return xr.DataArray(1 + (times - STEPS[0]).total_seconds().values / 3.6e6, {"time": times})


def fields(table, pattern, naming=None):
    return xr.Dataset(
        {
            entry[naming] if naming else name: (entry[0] * pattern).assign_attrs(units=entry[1])
            for name, entry in table.items()
        }
    )


def expected(channel):
    """A channel's values at `STEPS`."""
    if channel in SUMS:
        return SUMS[channel][0] * trend(HOURS).values.reshape(3, 6).sum(1)
    variable, _, level = channel.partition("_")
    usual = ALOFT[variable][0] * (1 + int(level) / 1e4) if level else SURFACE[channel][0]
    return usual * trend(STEPS).values


def write_copernicus(folder, aloft=None, surface=None):
    """Static fields come with the time axis of the surface fields."""
    aloft = fields(ALOFT, trend(STEPS) * LEVELS * PATTERN) if aloft is None else aloft
    aloft = aloft.rename(level="pressure_level")
    aloft.pressure_level.attrs["units"] = "hPa"
    if surface is None:
        surface = fields(SURFACE | SUMS, trend(HOURS) * PATTERN, COPERNICUS)
        surface.update(fields(STATIC, xr.ones_like(trend(HOURS)) * AREA))
    aloft.rename(time="valid_time").to_netcdf(folder / "aloft.nc")
    surface.rename(time="valid_time").to_netcdf(folder / "surface.nc")


def write_grib(folder):
    """One file, in which `z` is both on levels and at the surface."""
    messages = []

    def add(name, values, **keys):
        frames = values.rename(latitude="lat", longitude="lon")
        first = frames[0, 0] if "level" in frames.dims else frames[0]
        message = eccodes.codes_new_from_message(grib_message(first, name, edition=1, **keys))
        for time, frame in zip(frames.time.values, frames.values, strict=True):
            hour = time.astype("datetime64[h]").item().hour
            eccodes.codes_set(message, "dataTime", 100 * (hour - (name in SUMS)))
            for level, field in zip(L37, frame.reshape(-1, AREA.size), strict=False):
                if "level" in frames.dims:
                    eccodes.codes_set(message, "level", level)
                eccodes.codes_set_values(message, field)
                messages.append(eccodes.codes_get_message(message))
        eccodes.codes_release(message)

    for name, values in fields(ALOFT, trend(STEPS) * LEVELS * PATTERN).items():
        add(name, values, typeOfLevel="isobaricInhPa", bitsPerValue=16)
    for name, values in fields(SURFACE, trend(STEPS) * PATTERN).items():
        add(name, values, bitsPerValue=16)
    for name, values in fields(SUMS, trend(HOURS) * PATTERN).items():
        add(name, values, stepType="accum", stepRange="0-1", bitsPerValue=16)
    for name, values in fields(STATIC, trend(STEPS[:1]) * AREA).items():
        add(name, values, bitsPerValue=16)
    (folder / "era5.grib").write_bytes(b"".join(messages))


def write_weatherbench(folder):
    """Latitudes rise, and come after the longitudes."""
    totals = trend(HOURS).rolling(time=6).sum().sel(time=STEPS)
    store = fields(ALOFT, trend(STEPS) * LEVELS * PATTERN, WEATHERBENCH)
    store.update(fields(SURFACE, trend(STEPS) * PATTERN, WEATHERBENCH))
    store.update(fields(SUMS, totals * PATTERN, WEATHERBENCH))
    store.update(fields(STATIC, AREA, WEATHERBENCH))
    store = store.sortby("latitude").transpose(..., "longitude", "latitude")
    store.to_zarr(folder / "era5.zarr", zarr_format=2)


@pytest.fixture(scope="module", params=[write_copernicus, write_grib, write_weatherbench])
def archive(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    request.param(folder)
    return folder


def init(site, recipe, source=None):
    site.config.unlink()
    return init_project(str(source or site.data), site.config, "era5", recipe)


def built_small(site):
    site.config.write_text(site.config.read_text() + "    region: {lat: [47, 49], lon: [7, 9]}\n")
    return site.built()


def assert_has_its_values(ds, channels):
    values = ds.to_xarray().sel(channel=channels).values
    wanted = np.array([expected(channel) for channel in channels]).T
    np.testing.assert_allclose(values.reshape(*wanted.shape, -1).mean(2), wanted, rtol=1.5e-4)


@pytest.mark.parametrize("recipe", MODELS)
def test_each_recipe_builds_and_streams_from_each_naming(site, archive, recipe):
    channels, count, static, spacing, history = MODELS[recipe]
    report = init(site, recipe, archive)
    assert (report["problem"], report["lacks"]) == (None, {})
    ds = built_small(site) if spacing <= 1 else site.built()
    assert list(ds.channels) == channels
    assert len(channels) == count
    assert_has_its_values(ds, channels)
    assert list(ds.static) == static
    for name in static:
        np.testing.assert_allclose(ds.static[name], STATIC[name][0], rtol=1e-5)
    np.testing.assert_allclose(np.diff(np.unique(ds.lat)), spacing, rtol=1e-3)

    training = site.project.dataset("era5").training
    weights = dict(zip(channels, ChannelRoles(ds, training).weights, strict=True))
    assert {name: weights[name] for name in WEIGHTS[recipe]} == pytest.approx(WEIGHTS[recipe])
    options = {"history": training.history, "forcings": training.forcings, "backend": "numpy"}
    with Stream(ds, batch_size=1, **options) as stream:
        assert next(stream).inputs.shape == (1, history, count, *ds.area_weights.shape)


def test_a_recipe_builds_as_it_is_and_a_copy_can_be_changed_and_fitted(site):
    write_copernicus(site.data)
    text = (FOLDER / "aifs.yaml").read_text()
    site.config.write_text(text.replace("  aifs:", "  era5:") + "    splits: {train: 2020}\n")
    ds = site.built()
    assert list(ds.channels) == MODELS["aifs"][0]
    assert ds.stats.normalization.sel(channel=["q_500", "tp", "t_500"]).values.tolist() == [
        "std",
        "std",
        "standard",
    ]

    mine = text.replace("q, t, u, v, w, z, 10u, 10v, 2d,", "wind,")
    (site.root / "mine.yaml").write_text(mine + "    derive: {wind: 'hypot(10u, 10v)'}\n")
    assert init(site, str(site.root / "mine.yaml"))["problem"] is None
    np.testing.assert_allclose(built_small(site).to_xarray()[0, 0], 5, rtol=2e-4)


def test_it_derives_and_converts_what_it_can_and_lists_the_rest(site):
    aloft = fields(ALOFT, trend(STEPS) * LEVELS * PATTERN).sel(level=L13[1:])
    aloft["gh"] = (aloft.z / 9.80665).assign_attrs(units="gpm")
    aloft["r"] = (50 * xr.ones_like(aloft.t)).assign_attrs(units="%")
    aloft.w.attrs["units"] = "m s-1"
    surface = fields(SURFACE | SUMS, trend(STEPS) * PATTERN, COPERNICUS).drop_vars("u10")
    surface["t2m"] = (surface.t2m - 273.15).assign_attrs(units="degC")
    surface.update(fields({"z": STATIC["z"]}, AREA))
    write_copernicus(site.data, aloft.drop_vars(["z", "q"]), surface)
    site.config.unlink()
    done = site.command("init", "data", "--name", "era5", "--recipe", "graphcast-small")
    for line in (
        "t at 50: no file",
        "10u: no file",
        "lsm: no file",
        "it is in 'm s-1'",
        "one hour",
    ):
        assert line in done.stdout
    assert "t at 50;" in site.config.read_text()

    ds = site.built()
    assert list(ds.channels) == [*on("tzuvq", L13[1:]), "2t", "msl", "10v"]
    assert_has_its_values(ds, ["z_500", "2t"])
    assert list(ds.static) == ["z"]
    assert list(site.project.dataset("era5").training.channel_weights) == ["2t", "msl", "10v"]
    lineage = site.command("lineage").stdout
    assert "specific_humidity" in lineage
    assert "aloft.nc" in lineage
    assert "specific_humidity" in ds._repr_html_()


@pytest.mark.parametrize(("recipe", "channel"), [("sfno", "tcwv"), ("aifs", "2d")])
def test_it_derives_surface_fields_too(site, recipe, channel):
    surface = fields(SURFACE, trend(STEPS) * PATTERN, COPERNICUS).drop_vars(["tcwv", "d2m"])
    surface["r2"] = (100 * xr.ones_like(surface.t2m)).assign_attrs(units="%")
    write_copernicus(site.data, fields(ALOFT, trend(STEPS) * LEVELS * PATTERN)[["q"]], surface)
    assert channel not in init(site, recipe)["lacks"]
    # Air with 1 g/kg down to 990 hPa holds about 10 kg m-2, and saturated air is at its dew point.
    wanted = pytest.approx(10.3, abs=0.5) if channel == "tcwv" else pytest.approx(285, abs=0.1)
    assert built_small(site).to_xarray().sel(channel=channel)[0].mean().item() == wanted


def test_a_source_on_the_recipes_grid_is_not_regridded(site):
    grid = {"lat": np.arange(32) * 5.625 - 87.1875, "lon": np.arange(64) * 5.625}
    noise = xr.DataArray(np.random.default_rng(0).random((32, 64)), grid)
    fields(ALOFT, trend(STEPS) * LEVELS.sel(level=[500, 850]) * noise).to_netcdf(site.data / "a.nc")
    assert "regrid" not in init(site, "weatherbench")["settings"]


def test_a_recipe_is_written_whole_where_the_source_needs_a_setting(site):
    aloft = fields(ALOFT, trend(STEPS) * LEVELS * PATTERN).expand_dims(number=[0, 1])
    aloft.to_netcdf(site.data / "a.nc")
    assert "member" in init(site, "weatherbench")["problem"]
    site.config.write_text(site.config.read_text() + "    member: 1\n    splits: {train: 2020}\n")
    assert_has_its_values(site.built(), ["z_500", "t_850"])


def test_an_unknown_recipe_or_an_unrelated_source_writes_nothing(site, truth):
    site.config.unlink()
    for recipe, message in (("grafcast", "Choose from: aifs"), ("pangu", "It has a, b, c")):
        with pytest.raises(WxError, match=message):
            init_project(str(site.data), site.config, None, recipe)
    assert not site.config.exists()
