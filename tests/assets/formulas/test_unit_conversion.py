"""Converting units: against the definitions, with real spellings and UDUNITS' traps."""

import pickle

import numpy as np
import pytest

from wx_assets.formulas.units import conversion
from wx_catalog.errors import WxError

SPELLINGS = {
    "K": ["K ", "k", "deg K", "degK", "Degrees Kelvin", "kelvin", "°K", "degrees_K"],
    "degC": ["C", "Deg C", "°C", "celsius", "degrees Celsius", "degree_C", "deg. C"],
    "hPa": ["mb", "millibars", "mbar", "HPA"],
    "m s-1": ["m s**-1", "m/s", "M/S", "ms-1", "m s{-1}", "m.s^-1", "meters/second"],
    "m s-2": ["m/s2", "m/s^2", "ms-2"],
    "m2 s-2": ["m**2 s**-2", "J/kg", "m^2/s^2"],
    "1": ["(0 - 1)", "0-1", "fraction", "Proportion", "area/area", "m**3 m**-3"],
    "%": ["percent", "(0 - 100)", "0-100"],
    "kg kg-1": ["kg/kg", "kg kg**-1", "kg kg(-1)", "Kg/Kg"],
    "m": ["gpm", "m of water equivalent", "M", "metres"],
    "mm": ["kg m**-2", "kg/m^2", "Kg/m2", "MM"],
    "mm s-1": ["kg m-2 s-1", "kg/m^2/s"],
    "degree": ["Degree true", "degrees", "deg"],
    "W m-2": ["W m{-2}", "W/m^2", "W m**-2"],
    "Pa s-1": ["Pa s**-1", "Pascal/s", "pa/s"],
}


@pytest.mark.parametrize("units", SPELLINGS)
def test_other_spellings_change_no_value(units):
    assert [each for each in SPELLINGS[units] if not conversion(each, units).is_identity] == []


@pytest.mark.parametrize(
    ("source", "target", "scale", "offset"),
    [
        ("K", "C", 1, -273.15),
        ("F", "degC", 5 / 9, -160 / 9),
        ("K", "delta_degF", 1.8, 0),
        ("C/day", "K s-1", 1 / 86400, 0),
        ("mb", "Pa", 100, 0),
        ("mb/day", "Pa/s", 100 / 86400, 0),
        ("kt", "m/s", 1852 / 3600, 0),
        ("(0 - 1)", "%", 100, 0),
        ("okta", "%", 12.5, 0),
        ("kg/kg", "g/kg", 1000, 0),
        ("m of water equivalent", "kg m-2", 1000, 0),
        ("kg m-2", "m", 0.001, 0),
        ("kg m-2 s-1", "mm/day", 86400, 0),
        ("m of water equivalent s**-1", "kg m-2 h-1", 3.6e6, 0),
        ("mm/3hr", "mm/h", 1 / 3, 0),
        ("gpdam", "m", 10, 0),
        ("Degree true", "rad", np.pi / 180, 0),
    ],
)
def test_scale_and_offset_are_the_definitions(source, target, scale, offset):
    found = conversion(source, target)
    assert (found.scale, found.offset) == pytest.approx((scale, offset), rel=1e-12, abs=0)
    assert {pickle.loads(pickle.dumps(found))} == {found}


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        (" ", "K", "no units are stated"),
        ("K", "kelvn", "'kelvn' are unknown"),
        ("unknown", "unknown", "are unknown"),
        ("K\0m", "K", "are unknown"),
        ("m " * 500, "m", "are unknown"),
        ("days since 2000-01-01", "days", "are unknown"),
        ("K", "Pa", "different things"),
        ("s", "Hz", "different things"),
        ("m/s", "s/m", "different things"),
        ("dBZ", "mm6 m-3", "different things"),
        ("kg m-3", "1", "different things"),
        ("mm", "mm/h", "different things"),
        ("degree", "%", "angle"),
        ("ppmv", "kg/kg", "ratio of volumes"),
        ("mm/month", "mm/day", "differ in length"),
        ("m**2 s**-2", "gpm", "geopotential_height"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_a_refusal_gives_its_cause(source, target, cause, capfd):
    with pytest.raises(WxError, match=cause):
        conversion(source, target)
    assert capfd.readouterr() == ("", "")


def test_values_are_converted_in_place_and_rounded_once():
    values = np.random.default_rng(0).normal(40, 30, (3, 2, 20_000)).astype(np.float32)
    values[0, 1, 5] = np.nan
    expected = values.copy()
    change = conversion("degF", "K")
    expected[:, 1] = values[:, 1].astype(np.float64) * change.scale + change.offset
    change.apply(values[:, 1])
    np.testing.assert_array_equal(values, expected)
