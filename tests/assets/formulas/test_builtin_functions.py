"""The built-in functions on real ERA5, against MetPy and float64 NumPy.

docs/reference/formulas.md states these tolerances. MetPy has another formula for saturation.
"""

import numpy as np
import pytest
import xarray as xr
from deriving import call, computed, on_levels, plan

from wx_catalog.errors import WxError

G = 9.80665
NAMES = {
    "t": "temperature",
    "q": "specific_humidity",
    "u": "u_component_of_wind",
    "v": "v_component_of_wind",
    "z": "geopotential",
}


@pytest.fixture(scope="module")
def calc():
    return pytest.importorskip("metpy.calc")


@pytest.fixture(scope="module")
def era5(real_data, calc):
    """Each variable on 37 levels, in float64 and with MetPy's units. `p` is the pressure."""
    from metpy.units import units

    with xr.open_dataset(real_data / "weather" / "era5_tl31_pl.nc") as file:
        fields = {
            name: units.Quantity(file[long].values.astype(np.float64), file[long].units)
            for name, long in NAMES.items()
        }
        fields["p"] = units.Quantity(file.level.values[:, None, None].astype(np.float64), "hPa")
    return fields


@pytest.fixture
def derived(era5):
    """Computes an entry on all levels. A keyword gives a further variable, as (units, values)."""

    def compute(entry, **variables):
        given = {name: (f"{era5[name].units:~C}", era5[name].m) for name in NAMES} | variables
        fields = {name: pair for name, pair in given.items() if pair[1].ndim == 2}
        for name in given.keys() - fields.keys():
            units, values = given[name]
            for level, field in zip(era5["p"].m.ravel(), values, strict=True):
                fields[f"{name}_{level:g}"] = units or "kg/kg", field
        return np.concatenate(list(computed({"x": entry}, fields).values()))

    return compute


def assert_close(found, expected, rtol=0.0, atol=0.0):
    np.testing.assert_allclose(found, expected, rtol, atol, equal_nan=False)


def ifs_saturation(t):
    """The IFS's saturation vapour pressure in Pa: Tetens' formulas, and their blend."""
    water = 611.21 * np.exp(17.502 * (t - 273.16) / (t - 32.19))
    ice = 611.21 * np.exp(22.587 * (t - 273.16) / (t + 0.7))
    share_of_water = np.clip((t - 250.16) / 23, 0, 1) ** 2
    return share_of_water * water + (1 - share_of_water) * ice


def test_relative_humidity_is_era5s_by_default_and_inverts(era5, derived):
    t, q, p = era5["t"].m, era5["q"].m, era5["p"].m_as("Pa")
    expected = 100 * p * q / (0.621981 + (1 - 0.621981) * q) / ifs_saturation(t)
    assert_close(derived(call("relative_humidity", "t", "q")), expected, rtol=1e-6)
    assert_close(derived(call("specific_humidity", "t", "r"), r=("%", expected)), q, rtol=1e-6)
    from_r = derived(call("dew_point", "t", "r"), r=("(0 - 1)", expected / 100))
    assert_close(from_r, derived(call("dewpoint", "q")), atol=1e-4)


def test_humidity_over_water_agrees_with_metpy(era5, derived, calc):
    t, q, p = era5["t"], era5["q"], era5["p"]
    vapour_pressure = calc.vapor_pressure(p, calc.mixing_ratio_from_specific_humidity(q))
    r = (vapour_pressure / calc.saturation_vapor_pressure(t)).m_as("%")
    dewpoint = calc.dewpoint_from_specific_humidity(p, q).m_as("K")
    is_warm = t.m > 233.15
    found = derived(call("relative_humidity", "t", "q", phase="water"))
    assert_close(found[is_warm], r[is_warm], atol=1)
    assert_close(found, r, atol=11)
    found = derived(call("specific_humidity", "t", "r", phase="water"), r=("%", r))
    assert_close(found, q.m, atol=5e-5)
    found = derived(call("dewpoint", "q"))
    assert_close(found[dewpoint > 233.15], dewpoint[dewpoint > 233.15], atol=0.15)
    assert_close(found, dewpoint, atol=0.6)


def test_humidity_at_the_surface_agrees_with_metpy(era5, derived, calc):
    t, p = era5["t"][-1], era5["p"][-1] * np.linspace(0.6, 1.03, 32)
    dewpoint = calc.dewpoint_from_specific_humidity(p, era5["q"][-1])
    surface = {"t2m": ("K", t.m), "d2m": ("Deg C", dewpoint.m_as("degC"))}
    surface["sp"] = "mb", np.broadcast_to(p.m, t.shape)
    r = calc.relative_humidity_from_dewpoint(t, dewpoint).m_as("%")
    assert_close(derived(call("rh", "t2m", "d2m"), **surface)[0], r, atol=0.6)
    found = derived(call("specific_humidity", "d2m", "sp"), **surface)
    assert_close(found[0], era5["q"][-1].m, atol=5e-5)


def test_temperature_and_height_agree_with_metpy_and_numpy(era5, derived, calc):
    expected = calc.potential_temperature(era5["p"], era5["t"]).m
    assert_close(derived(call("potential_temperature", "t")), expected, rtol=2e-4)
    in_celsius = derived(call("theta", "t", units="degC"), t=("C", era5["t"].m - 273.15))
    assert_close(in_celsius + 273.15, expected, rtol=2e-4)
    z = era5["z"].m
    assert_close(derived(call("geopotential_height", "z")), z / G, rtol=1e-7)
    assert_close(derived(call("geopotential", "gh"), gh=("gpm", z / G)), z, rtol=2e-7)


def test_wind_agrees_with_metpy(era5, derived, calc):
    u, v, t, p = era5["u"], era5["v"], era5["t"], era5["p"]
    speed, direction = calc.wind_speed(u, v), calc.wind_direction(u, v).m
    assert_close(derived(call("wind_speed", "u", "v")), speed.m, rtol=1e-7)
    in_knots = derived(call("wind_speed", "u", "v", units="kt"), v=("km/h", v.m * 3.6))
    assert_close(in_knots, speed.m_as("knot"), rtol=2e-7)
    turn = derived(call("wind_direction", "u", "v")) - direction
    assert_close((turn + 180) % 360, 180, atol=1e-4)
    for name, function in (("sin_direction", np.sin), ("cos_direction", np.cos)):
        expected = function(np.radians(direction))
        assert_close(derived(call(name, "u", "v")), expected, atol=1e-6)
        assert_close(derived(call(name, "d"), d=("Degree true", direction)), expected, atol=1e-6)
    omega = type(u)(u.m / 50, "Pa/s")  # The file has none.
    found = derived(call("vertical_velocity", "w", "t"), w=("Pa s**-1", omega.m))
    assert_close(found, calc.vertical_velocity(omega, p, t).m_as("m/s"), rtol=1e-4)


def test_a_column_integral_is_numpys_trapezoid(era5, derived):
    q, p = era5["q"].m, era5["p"].m_as("Pa").ravel()
    found = derived(call("column_integral", "q"), q=("g/kg", q * 1000))
    assert_close(found[0], np.trapezoid(q, p, axis=0) / G, rtol=1e-6)
    found = derived(call("column_integral", "q", top=300, units="cm"))
    assert_close(found[0], np.trapezoid(q[p >= 3e4], p[p >= 3e4], axis=0) / G / 10, rtol=1e-6)

    surface = np.random.default_rng(0).uniform(5e4, 1.05e5, q.shape[1:]).round()
    surface[0, :3] = 85_000, 100_000, 104_000
    masked = np.where(p[:, None, None] > surface, np.nan, q)
    for values in (q, masked):
        found = derived(call("column_integral", "q", "sp"), sp=("Pa", surface), q=("1", values))
        for point, ground in enumerate(surface[0]):
            column = values[:, 0, point]
            ends = np.append(p[p < ground], ground)
            profile = np.interp(ends, p[np.isfinite(column)], column[np.isfinite(column)])
            assert_close(found[0, 0, point], np.trapezoid(profile, ends) / G, rtol=1e-6)


def test_a_missing_input_gives_a_missing_result():
    normal = {"t": ("K", 280), "q": ("1", 0.004), "u": ("m/s", 0), "v": ("m/s", 0)}
    fields = {}
    for point, (name, (units, value)) in enumerate(normal.items()):
        fields |= on_levels(name, (units, np.where(np.arange(5) == point, np.nan, value)))
    fields["sp"] = "hPa", [900, 900, 900, 900, np.nan]
    derive = {
        "r": call("rh", "t_850", "q_850"),
        "d": call("wind_direction", "u_850", "v_850"),
        "c": call("column_integral", "q", "sp"),
        "f": call("fill", "t_850", 271.25),
    }
    found = computed(derive, fields)
    missing = {name: np.flatnonzero(np.isnan(each)).tolist() for name, each in found.items()}
    assert missing == {"r": [0, 1], "d": [2, 3], "c": [1, 4], "f": []}
    assert (found["d"][0, 0, 0], found["f"][0, 0, 0]) == (0, 271.25)


UNITS = {**on_levels("t", "K"), **on_levels("q", "kg/kg"), **on_levels("r", "%")}
UNITS |= {**on_levels("ml", "K", (60, 120, 137)), **on_levels("p", "Pa", (60, 120, 137))}
UNITS |= {**on_levels("pa", "K", [85000]), "t2m": "K", "sp": "Pa", "bare": "", "gh": "gpm"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (call("rh", "q", "t"), "q_500 cannot be the temperature.*takes .temperature, specific"),
        (call("rh", "t", "r"), "as a relative humidity is"),
        (call("specific_humidity", "t", "q"), "as a specific humidity is"),
        (call("rh", "t_500", "q_850"), "without one level in common"),
        (call("rh", "t", "q", "sp"), "sp is not its pressure"),
        (call("theta", "t2m"), "needs a pressure"),
        (call("theta", "ml"), "do not look like pressures"),
        (call("theta", "pa"), "level_units"),
        (call("theta", "bare", "sp"), "no units are stated"),
        (call("theta", "t", units="m"), "cannot be converted"),
        (call("dewpoint", "q", phase="ice"), "no use for `phase`"),
        (call("geopotential_height", "gh"), "gh cannot be the geopotential"),
        (call("fill", "t2m", "sp"), "sp cannot fill t2m"),
        (call("column_integral", "t2m"), "variable on levels"),
        (call("column_integral", "ml"), "do not look like pressures"),
        (call("column_integral", "q", top=300), "is no level"),
        (call("column_integral", "q", top=850), "two or more levels"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(entry, cause):
    with pytest.raises(WxError, match=f"`derive.x`: .*{cause}"):
        plan({"x": entry}, UNITS)


def test_other_levels_take_a_field_of_pressure_or_their_units():
    assert plan({"x": call("theta", "ml", "p")}, UNITS)["x_137"].inputs == ("ml_137", "p_137")
    in_pascals = plan({"x": call("theta", "pa", level_units="Pa")}, UNITS)["x_85000"]
    assert in_pascals.identity == plan({"x": call("theta", "t")}, UNITS)["x_850"].identity
    assert plan({"x": call("column_integral", "q")}, UNITS)["x"].units == "kg m-2"
