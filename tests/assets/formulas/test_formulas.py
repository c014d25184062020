"""Formulas: their values against float64 NumPy, what is refused, and the units of the result."""

import numpy as np
import pytest
from deriving import DERIVE, computed, plan
from pydantic import ValidationError
from ruamel.yaml import YAML

from wx_assets.formulas.operations import FUNCTIONS, OPERATORS
from wx_assets.formulas.syntax import MAX_DEPTH
from wx_catalog.errors import WxError

NAN = np.nan
A, B = np.random.default_rng(0).normal(0, 3, (2, 3, 130, 131)).astype(np.float32)


def values_of(formula, **arrays):
    return computed({"x": formula}, {name: ("", each) for name, each in arrays.items()})["x"]


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("a - 273.15", lambda a, b: a - 273.15),
        ("-a ** 2 + 2 ** -b * .5e-1 - +b / 3", lambda a, b: -(a**2) + 2**-b * 0.05 - b / 3),
        ("a - b - 1 % 7", lambda a, b: a - b - 1),
        ("b % 2", lambda a, b: b % 2),
        ("hypot(a, b)", np.hypot),
        ("1 * hypot(a, b)", np.hypot),
        ("sqrt(a**2 + b**2)", np.hypot),
        ("hypot(a, 1)", lambda a, b: np.hypot(a, 1)),
        ("where(a > b or not a < 1, a, 0)", lambda a, b: np.where((a > b) | (a >= 1), a, 0)),
        ("(0 < a <= 2) + (a != b and b >= 0)", lambda a, b: 1.0 * ((a > 0) & (a <= 2)) + (b >= 0)),
        ("clip(a, -1, 2) + max(a, b, 0)", lambda a, b: a.clip(-1, 2) + np.maximum(a, b).clip(0)),
        ("atan2(a, b) * 180 / pi", lambda a, b: np.degrees(np.arctan2(a, b))),
        ("log1p(abs(a)) * cos(radians(b))", lambda a, b: np.log1p(abs(a)) * np.cos(np.radians(b))),
    ],
)
def test_a_formula_is_float64_numpy_rounded_once(formula, truth):
    expected = truth(A.astype(np.float64), B.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_equal(values_of(formula, a=A, b=B), expected)


def test_every_operation_passes_on_a_missing_value():
    formulas = ["-a", "not a", "where(a, 1, 2)", "a ** 0", "1 ** a", "0 * a", "clip(1, a, 2)"]
    for symbol in OPERATORS.keys() - {"negative", "not"}:
        formulas += [f"a {symbol} 0", f"1 {symbol} a"]
    for name in FUNCTIONS.keys() - {"isnan", "fill"}:
        formulas.append(f"{name}(a{', 1' * (FUNCTIONS[name].arguments - 1)})")
    assert [each for each in formulas if not np.isnan(values_of(each, a=[NAN]))] == []


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("1 / a", [NAN, 10, NAN]),
        ("1 / a > 5", [NAN, 1, NAN]),
        ("log(a * 0)", [NAN, NAN, NAN]),
        ("a * 1e300", [0, NAN, NAN]),
        ("where(a != 0, 1 / a, 7)", [7, 10, NAN]),
        ("where(isnan(a), 2, a)", [0, 0.1, 2]),
        ("fill(a, nan, 3)", [0, 0.1, 3]),
        ("where(a > 0, a, nan)", [NAN, 0.1, NAN]),
        ("a == 0.1", [0, 1, NAN]),
        ("hypot(a, b)", [NAN, 0.1, NAN]),
    ],
)
def test_what_has_no_finite_value_is_missing(formula, expected):
    found = values_of(formula, a=[0, 0.1, -NAN], b=[np.inf, 0, 0])
    assert found.tobytes() == np.float32(expected).tobytes()


@pytest.mark.parametrize("formula", ["hypot(a, b)", "exp(a) * sin(b) + abs(a) ** b"])
def test_the_bits_do_not_depend_on_batches_or_strides(formula):
    derivation = plan({"x": formula}, {"a": "", "b": ""}, static=["b"])["x"]
    whole = np.empty_like(A)
    derivation([A, B[:1]], whole)
    parts = np.empty((*A.shape, 2), np.float32)[..., 0]
    for steps in (slice(0, 1), slice(1, 3)):
        derivation([np.asfortranarray(A[steps]), B[:1]], parts[steps])
    assert whole.tobytes() == parts.tobytes()


def test_any_name_can_be_written():
    formula = "2t + 10u*2d - t_0.5 / 1e5 + `sea ice` * 'pi' + \"850\" + static(z) + lambda + 2t"
    names = ("2t", "10u", "2d", "t_0.5", "sea ice", "pi", "850", "z", "lambda")
    assert DERIVE.validate_python({"x": formula})["x"].input_names == names


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("", "not a whole formula"),
        ("a +", "not a whole formula"),
        ("a b", "not a whole formula"),
        ("a, b", "not a whole formula"),
        ("a // b", "not a whole formula"),
        ("sqrt(*a)", "not a whole formula"),
        ("sqrt(a", "left open"),
        ("a ^ 2", "power as"),
        ("a & b", "Write `and`"),
        ("a if b else 0", "where"),
        ("a[0]", "no meaning"),
        ("np.sqrt(a)", "without a module"),
        ("print(a)", "no function 'print'"),
        ("sqr(a)", "Did you mean 'sqrt'"),
        ("relative_humidity(t, q)", "entry of its own"),
        ("hypot(a)", "takes 2 arguments, not 1"),
        ("static(a + b)", "name of one field"),
        ("2 * pi", "names no field"),
        ("a * 1e999", "too large"),
        ("a" + " + a" * 2000, "at most 4000"),
        ("a" + "+a" * 1900, "deep"),
        ("-" * 3900 + "a", "deep"),
        ("(" * 1000 + "a" + ")" * 1000, "deep"),
        ("(0<" * 60 + "a" + "<1)" * 60, "deep"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_formula_is_refused_when_the_settings_load(formula, cause):
    with pytest.raises(ValidationError, match=cause):
        DERIVE.validate_python({"x": formula})


def test_the_deepest_formula_works():
    assert values_of("a" + " + a" * MAX_DEPTH, a=[1]) == MAX_DEPTH + 1


@pytest.mark.parametrize("text", ["{w: hypot(u, v)}", "w: {expr: hypot(u, v), units: m/s}"])
def test_a_formula_that_yaml_cut_at_a_comma_is_explained(text):
    with pytest.raises(ValidationError, match="unless it is in quotes"):
        DERIVE.validate_python(YAML(typ="safe").load(text))


UNITS = {"u": "m s**-1", "v": "m/s", "t": "K", "c": "degC", "p": "Pa", "h": "hPa", "n": ""}
UNITS |= {"z": "m2 s-2", "gh": "gpm", "dd": "Degree true", "q": "kg/kg"}


@pytest.mark.parametrize(
    ("entry", "units"),
    [
        ("hypot(u, v)", "m s**-1"),
        ("sqrt(u**2 + v*v)", "m s-1"),
        ("u * q", "m s-1"),
        ("where(t > 273, -abs(h), 0)", "hPa"),
        ("c * (u > 0)", "degC"),
        ("c + (t - t)", "degC"),
        ("clip(c, -2, 30)", "degC"),
        ("u > v", "1"),
        ("degrees(arctan2(u, v))", "degree"),
        ("t - 273.15", ""),
        ("p / 100 - h", ""),
        ("c * u", ""),
        ("t + n", ""),
        ("t + u", ""),
        ("sqrt(t)", ""),
        ({"expr": "z / 9.80665", "units": "m"}, "m"),
        ({"expr": "t - t", "units": "degC"}, "degC"),
    ],
)
def test_units_are_inferred_only_where_certain(entry, units):
    assert plan({"x": entry}, UNITS)["x"].units == units


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("t + c", "'K' and in 'degC'"),
        ("p > h", "'Pa' and in 'hPa'"),
        ("where(isnan(c), t, c)", "'K' and in 'degC'"),
        ("z - gh", "'m2 s-2' and in 'gpm'"),
        ("sin(dd)", "radians"),
        ({"expr": "hypot(u, v)", "units": "knots"}, "converts nothing"),
        ({"expr": "t", "units": "degC"}, "converts nothing"),
    ],
)
def test_a_mix_of_units_is_refused(entry, cause):
    with pytest.raises(WxError, match=f"`derive.x`: .*{cause}"):
        plan({"x": entry}, UNITS)
