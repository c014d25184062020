"""Planning `derive`: what names mean, levels, order, identity, and a user's own function."""

import numpy as np
import pytest
from deriving import DERIVE, call, computed, on_levels, plan
from pydantic import ValidationError

from wx_catalog.errors import WxError

FIELDS = {
    **on_levels("t", "K", (0.5, 500, 850)),
    **on_levels("q", "kg/kg", (850, 500, 1000)),
    **on_levels("z", "m2 s-2"),
    **on_levels("w", "Pa/s", [700]),
    **{"z": "m2 s-2", "lsm": "1", "sst": "K", "skt": "K", "pi": "1"},
}


def planned(derive, **options):
    return plan(derive, FIELDS, static=["z", "lsm"], **options)


def test_entries_spread_over_shared_levels_in_order_of_need():
    found = planned({"d": "tv_850 - tv_500", "tv": "t * (1 + 0.61 * q) * lsm"})
    assert {name: each.inputs for name, each in found.items()} == {
        "tv_500": ("t_500", "q_500", "lsm"),
        "tv_850": ("t_850", "q_850", "lsm"),
        "d": ("tv_850", "tv_500"),
    }
    assert list(found)[-1] == "d"
    assert (found["tv_850"].variable, found["tv_850"].level) == ("tv", 850)
    assert found["tv_850"].description == "t * (1 + 0.61 * q) * lsm at level 850"
    assert (found["d"].level, found["d"].source_inputs) == (None, frozenset())


def test_a_name_with_a_level_takes_that_level_and_joins_its_variable():
    found = planned({"c": "2 * a", "a_500": "t - 1", "a_850": "t_850 - 2"})
    assert list(found) == ["a_500", "a_850", "c_500", "c_850"]
    assert found["a_500"].inputs == ("t_500",)


def test_a_variable_comes_before_a_static_field_of_its_name():
    found = planned({"above": "z - static(z)", "land": call("fill", "static(z)", "static(z)")})
    assert found["above_500"].inputs == ("z_500", "z")
    assert found["above_500"].static_inputs == {"z"}
    assert [each.is_static for each in found.values()] == [False, False, True]


def test_an_entry_replaces_a_source_field_for_all_but_itself():
    fields = {"sst": ("K", [np.nan, 280]), "skt": ("degC", [1, 2]), "t_500": ("K", [3, 4])}
    derive = {"x": "sst + t_500", "sst": call("fill", "sst", "skt"), "t": "t + t_500 + level"}
    found = computed(derive, fields)
    np.testing.assert_allclose(found["x"].ravel(), [274.15 + 506, 280 + 508])


@pytest.mark.parametrize(
    ("derive", "cause"),
    [
        ({"x": "a", "a": "b", "b": "c_500", "c": "a * t"}, ": a -> b -> c -> a"),
        ({"x": "ssst"}, "`derive.x`: there is no field 'ssst'. Did you mean 'sst'"),
        ({"x": "x + 1"}, "no field 'x'"),
        ({"x": "t_700"}, "levels of t are 0.5, 500, 850"),
        ({"x": "t * w"}, "share no level: t is on 0.5, 500, 850; w is on 700"),
        ({"x_2": "t"}, "asks for level 2"),
        ({"x": "static(sst)"}, "no static field 'sst'"),
        ({"x": "sst * level"}, "not on one level"),
        ({"x": "sst * pi"}, "also a field"),
        ({"x": "t", "x_500": "sst"}, "gives x_500 too"),
        ({f"x{n}": f"x{n + 1}" for n in range(60)}, "chain of more than 50"),
    ],
)
def test_a_wrong_plan_is_refused(derive, cause):
    with pytest.raises(WxError, match=cause):
        planned(derive)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"units": "K"}, "either a formula"),
        ({"expr": "a", "inputs": ["a"]}, "takes no `inputs`"),
        (call("relativ_humidity", "t", "q"), "Did you mean 'relative_humidity'"),
        (call("wind_speed", "u"), "takes .eastward wind, northward wind"),
        (call("theta", "t", 850), "takes .temperature, pressure"),
        (call("rh", "t", "q", phase="steam"), "mixed, water, ice"),
        (call("theta", "t", phase="ice"), "no option 'phase'"),
        (call("fill", "a", "b", value=0), "fill takes"),
        (call("fill", "a", value="b"), "Write a number"),
        (call("a/b.py:f", "t"), "module:name"),
        (call("mine:f"), "one or more fields"),
    ],
)
def test_a_wrong_entry_is_refused_when_the_settings_load(entry, cause):
    with pytest.raises(ValidationError, match=cause):
        DERIVE.validate_python({"x": entry})


def identities(entry, name="x", **units):
    return [each.identity for each in plan({name: entry}, FIELDS | units).values()]


def test_identity_holds_what_decides_the_values_and_no_more():
    assert identities("sst+2*skt") == identities(" (sst) + 2.0 * `skt`", name="y")
    assert identities("sst+2*skt") == [{"revision": 1, "formula": "$0 2.0 $1 * +"}]
    assert identities(call("rh", "t", "q")) == identities(call("RH", "t", "q", phase="mixed"))
    different = [
        *identities("t * level"),
        *identities("sst + skt + 1"),
        *identities("sst + skt + skt"),
        *identities(call("rh", "t", "q")),
        *identities(call("rh", "t", "q", phase="water")),
        *identities(call("rh", "t", "q", units="1")),
        *identities(call("rh", "t_850", "q_850"), t_850="degC"),
        *identities(call("fill", "sst", 0)),
        *identities(call("fill", "sst", value=1)),
        *identities(call("column_integral", "q", top=850)),
        *identities(call("column_integral", "q", bottom=850)),
    ]
    assert len(set(map(str, different))) == len(different)


MODULE = """
import numpy as np
from dataclasses import dataclass

@dataclass
class Unused:
    number: "int"

def scaled(t, level, factor=1):
    t *= factor  # Only a copy.
    return np.ma.masked_less(t + level + 1000 * t.ndim, 0)

def mean(t): return t.mean()
def forgets(t): pass
def fails(t): return {}["key"]
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(MODULE)
    return tmp_path


def test_a_users_function_gets_one_step_with_its_level_and_options(root):
    derive = {"x": call("mine:scaled", "t", factor=2)}
    on_rows = computed(derive, {"t_500": ("K", [[[1], [-9999]], [[2], [3]]])}, root=root)
    np.testing.assert_array_equal(on_rows["x_500"].ravel(), [2502, np.nan, 2504, 2506])
    on_points = computed(derive, {"t_500": ("K", [1, 2])}, root=root)
    np.testing.assert_array_equal(on_points["x_500"], [[[1502, 1504]]])
    assert computed({"x": call("numpy:negative", "a")}, {"a": ("", [1])})["x"] == -1


def test_an_edit_to_a_users_module_is_noticed_and_run_in_the_same_process(root):
    derive, fields = {"x": call("mine:scaled", "t_500", level=0)}, {"t_500": ("K", [1])}
    before = planned(derive, root=root)["x"].identity
    assert computed(derive, fields, root=root)["x"] == 1001
    (root / "mine.py").write_text(MODULE.replace("1000", "2000"))
    assert planned(derive, root=root)["x"].identity != before
    assert computed(derive, fields, root=root)["x"] == 2001


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("mine:mean", r"gave float32 of shape \(\)"),
        ("mine:forgets", "gave object"),
        ("mine:fails", "failed .KeyError: 'key'"),
        ("mine:scaled", "cannot take its arguments"),
        ("mine:absent", "cannot be imported"),
        ("mine:np", "is no function"),
        ("absent:f", "cannot be imported"),
    ],
)
def test_a_users_mistake_names_the_function(root, function, cause):
    with pytest.raises(WxError, match=f"{function}`? {cause}"):
        computed({"x": call(function, "a")}, {"a": ("", [1, 2])}, root=root)
