"""No key of wx.yaml is ignored: a value that matches nothing gives a warning or an error.

A new key needs an entry in `MATCHES_NOTHING`, or else in `ALWAYS_APPLIES` with the reason.
"""

import json
from functools import reduce

import pytest
from archives import Site, weather, write_netcdf
from public import settings_models
from runs import SMALL, Recorder

from wx_assets.defs.supervisor import _trainer_process
from wx_training import WxError
from wx_training.train.run import StoppedError, train

FAR = {"lat": [10, 20], "lon": [10, 20]}  # Between the points of the grid.
RULE = {"channel": "a", "reduce": "mean", "above": 100}
NO_DASK = "nothing://here"  # Refused without a connection.

# Each key, with a value and some words that the warning or the error must have.
MATCHES_NOTHING = {
    "catalog": ("storms.csv/catalog", "storms.csv"),
    "cache": ("nothing", "`cache`"),
    "cache_limit": ("1GB", "`cache_limit`"),
    "output": ("s3://nothing", "output"),
    "datasets": ({}, "datasets"),
    "executor": ({"nothing": 1}, "nothing"),
    "executor dask": (NO_DASK, NO_DASK),
    "executor memory": ("1B", "memory"),
    "datasets executor": ({"nothing": 1}, "nothing"),
    "datasets executor dask": (NO_DASK, NO_DASK),
    "datasets executor memory": ("1B", "memory"),
    "datasets channels": (["nothing"], "nothing"),
    "datasets levels": ([123], "123"),
    "datasets static": (["nothing"], "nothing"),
    "datasets rename": ({"nothing": "x"}, "nothing"),
    "datasets period": (1999, "`period`"),
    "datasets step": ("9h", "`step`"),
    "datasets accumulate": ({"nothing": "1h"}, "nothing"),
    "datasets region": (FAR, "`region`"),
    "datasets region lat": ([10, 20], "`region`"),
    "datasets region lon": ([10, 20], "`region`"),
    "datasets coarsen": (100, "`coarsen`"),
    "datasets member": (7, "member"),
    "datasets convert": ({"nothing": "K"}, "nothing"),
    "datasets hold": ({"nothing": "1d"}, "nothing"),
    "datasets derive": ({"x": "nothing"}, "nothing"),
    "datasets derive expr": ("nothing + 1", "nothing"),
    "datasets derive function": ("nothing", "nothing"),
    "datasets derive inputs": (["nothing", 0], "nothing"),
    "datasets derive options": ({"nothing": 1}, "nothing"),
    "datasets derive units": ("nothing", "nothing"),
    "datasets regrid": ("nothing", "nothing"),
    "datasets regrid to": (7, "7"),
    "datasets regrid to file": ("nothing.nc", "nothing.nc"),
    "datasets regrid to dataset": ("nothing", "nothing"),
    "datasets regrid methods": ({"nothing": "nearest"}, "nothing"),
    "datasets regrid order": ("nested", "`order`"),
    "datasets regrid unmarked_winds": ("east_north", "unmarked_winds"),
    "datasets source": ("nothing", "nothing"),
    "datasets source path": ("data/*.nothing", "nothing"),
    "datasets source anonymous": (True, "`anonymous`"),
    "datasets source dataset": ("nothing", "nothing"),
    "datasets source version": ("nothing", "dataset"),
    "datasets source grid": ("nothing.nc", "nothing.nc"),
    "datasets source reader": ("nothing:Reader", "nothing"),
    "datasets source channel_names": (["x", "y", "z"], "channel_names"),
    "datasets source h5_path": ("nothing", "nothing"),
    "datasets source group": ("nothing", "nothing"),
    "datasets source axes": ({"nothing": "time"}, "nothing"),
    **{
        f"datasets source axes {axis}": ("nothing", f"`axes.{axis}`")
        for axis in ("time", "level", "channel", "member", "lead", "lat", "lon")
    },
    "datasets source lat": ([1, 2], "`lat`"),
    "datasets source lat first": (500, "lat"),
    "datasets source lat step": (0, "lat"),
    "datasets source lon": ([1, 2], "`lon`"),
    "datasets source lon step": (0, "lon"),
    "datasets source time_units": ("nothing since 2000-01-01", "time_units"),
    "datasets source start": ("2001-01-01", "`start`"),
    "datasets source step_hours": (6, "step_hours"),
    "datasets source shift_hours": (6, "`shift_hours`"),
    "datasets source short_leap_year": ("no_feb_29", "short_leap_year"),
    "datasets source zarr_fill": ("value", "zarr_fill"),
    "datasets source member": (7, "member"),
    "datasets source lead_hours": (6, "lead_hours"),
    "datasets source select": ({"nothing": 1}, "nothing"),
    "datasets source rename": ({"nothing": "x"}, "nothing"),
    "datasets source units": ({"nothing": "K"}, "nothing"),
    "datasets source preliminary": (True, "`preliminary`"),
    "datasets splits": ({"train": [None, "2001"], "val": 2050}, "'val'"),
    "datasets splits val_fraction": (1e-9, "'val'"),
    "datasets splits test_fraction": (1e-9, "'test'"),
    "datasets embargo": ("1000d", "'val'"),
    "datasets stats": ({"nothing": 1}, "nothing"),
    "datasets stats strides": ([1, 1000], "strides"),
    "datasets stats normalize": ({"nothing": "log"}, "nothing"),
    "datasets stats normalize epsilon": (0.1, "`epsilon`"),
    "datasets stats normalize top": (3, "`top`"),
    "datasets stats folder": ("nothing", "nothing"),
    "datasets stats version": ("nothing", "nothing"),
    "datasets stats dataset": ("nothing", "`dataset`"),
    "datasets audit": ({"nothing": 1}, "nothing"),
    "datasets audit exclude": ([1999], "exclude"),
    "datasets audit accept": ([1999], "accept"),
    "datasets events": ({"storm": {"nothing": 1}}, "nothing"),
    "datasets events channel": ("nothing", "nothing"),
    "datasets events region": (FAR, "region"),
    "datasets events region lat": ([10, 20], "region"),
    "datasets events region lon": ([10, 20], "region"),
    "datasets events above": (1e9, "storm"),
    "datasets events above quantile": (1, "storm"),
    "datasets events below": (-1e9, "storm"),
    "datasets events below quantile": (0, "storm"),
    "datasets events min_duration": ("1000d", "storm"),
    "datasets events csv": ("nothing.csv", "nothing.csv"),
    "datasets events encoding": ("nothing", "nothing"),
    "datasets events timezone": ("nothing", "nothing"),
    "datasets events start": ("nothing", "nothing"),
    "datasets events end": ("nothing", "nothing"),
    "datasets events id": ("nothing", "nothing"),
    "datasets automation": ({"nothing": 1}, "nothing"),
    "datasets automation rehash": ("nothing", "nothing"),
    "datasets training": ({"nothing": 1}, "nothing"),
    "datasets training batch_size": (1000, "batch"),
    "datasets training history": (1000, "window"),
    "datasets training rollout": (1000, "window"),
    "datasets training optimizer": ("nothing:sgd", "nothing"),
    "datasets training optimizer_options": ({"nothing": 1}, "nothing"),
    "datasets training model": ("nothing:Model", "nothing"),
    "datasets training model_options": ({"nothing": 1}, "nothing"),
    "datasets training init_from": ("nothing", "nothing"),
    "datasets training input_only": (["nothing"], "nothing"),
    "datasets training output_only": (["nothing"], "nothing"),
    "datasets training channel_weights": ({"nothing": 2}, "nothing"),
    "datasets training forcings": (["nothing"], "nothing"),
    "datasets training level_weights": ({}, "level_weights"),
    "datasets training level_weights reference": (1000, "level_weights"),
    "datasets training level_weights min": (0.2, "level_weights"),
    "datasets training lead_weights": ("equal", "lead_weights"),
    "datasets training members": (2, "`members`"),
    "datasets training recompute": (True, "`recompute`"),
    "datasets training rim": (100, "`rim`"),
    "datasets training validation_split": ("nothing", "nothing"),
    "datasets training devices": (1000, "devices"),
    "datasets training launcher": (["./nothing"], "nothing"),
}

# The keys for which no such value exists, by the reason. Each must refuse a word that it lacks.
ALWAYS_APPLIES = {
    "It is on or off.": [
        "datasets regrid poles",
        "datasets automation watch",
        "datasets automation retrain",
        "datasets training tensorboard",
    ],
    "It is a closed choice.": [
        "datasets encoding",
        "datasets fingerprint",
        "datasets source time_stamp",
        "datasets source valid_range",
        "datasets stats weighting",
        "datasets stats normalize method",
        "datasets audit suspect",
        "datasets events reduce",
        "datasets events dates",
        "datasets regrid method",
        "datasets training precision",
        "datasets training schedule",
        "datasets training loss",
    ],
    "It marks values that need not occur: no point may be missing.": ["datasets source fill_value"],
    "It is a number that names nothing in the data.": [
        "executor workers",
        "datasets executor workers",
        "datasets source lon first",
        "datasets regrid min_valid",
        "datasets splits seed",
        "datasets automation poll_seconds",
        "datasets automation settle_seconds",
        "datasets training steps",
        "datasets training seed",
        "datasets training ema",
        "datasets training learning_rate",
        "datasets training decay_steps",
        "datasets training validate_every",
        "datasets training validation_windows",
        "datasets training checkpoint_every",
        "datasets training keep_checkpoints",
    ],
}
WITHOUT_SUCH_A_VALUE = [key for keys in ALWAYS_APPLIES.values() for key in keys]


def _beside(key):
    """The other settings of the dataset that a key needs."""
    _, *path = key.split()
    match path:
        case ["events", "csv" | "dates" | "start" | "end" | "id" | "encoding" | "timezone"]:
            return {"events": {"storm": {"csv": "storms.csv"}}}
        case ["events", "above" | "below", *_]:
            return {"events": {"storm": {"channel": "a", "reduce": "mean"}}}
        case ["events", *_]:
            return {"events": {"storm": dict(RULE)}}
        case ["source", "lat" | "lon" as axis, _]:
            return {"source": {"path": "data", axis: {"first": 0, "step": 1}}}
        case ["source", "shift_hours"]:
            return {"source": [{"path": "mask.nc"}, "data"]}
        case ["derive", key] if key != "expr":
            return {"derive": {"x": {"function": "fill", "inputs": ["a", 0]}}}
        case ["regrid", key] if key != "to":
            return {"regrid": {"to": 45}}
        case ["splits", _]:
            return {"splits": {}}
    return {}


def _configure(site, key, value):
    dataset = {
        "source": {"path": "data"},
        "splits": {"train": [None, "2001-01-07"], "val": ["2001-01-08", None]},
        "training": SMALL | {"steps": 1},
    }
    document = {"datasets": {"era5": dataset | _beside(key)}}
    names = {"datasets": ["era5"], "events": ["storm"], "normalize": ["a"], "derive": ["x"]}
    *groups, last = key.split()
    path = [step for group in groups for step in (group, *names.get(group, ()))]

    def enter(settings, step):
        inner = settings.setdefault(step, {})
        return inner[0] if isinstance(inner, list) else inner

    reduce(enter, path, document)[last] = value
    site.config.write_text(json.dumps(document))


def _messages(site, key):
    """The warnings or the error of the first step that uses a key."""
    try:
        project = site.project
        if key == "datasets training launcher":
            launcher = project.dataset("era5").training.launcher
            with _trainer_process(launcher, site.root, site.root, str(site.catalog)):
                return []
        if key.startswith("datasets training"):
            monitor = Recorder(stop_after=0)
            with pytest.raises(StoppedError):
                train(site.folder, key.split()[-1], project.dataset("era5").training, monitor)
            return monitor.warnings
        return site.warnings()
    except WxError as error:
        return [str(error)]


def _site(root):
    site = Site(root)
    write_netcdf(site.data / "all.nc", weather())
    mask = weather()[0, 0].reset_coords(drop=True).to_dataset(name="lsm")
    write_netcdf(site.root / "mask.nc", mask)
    (site.root / "storms.csv").write_text("id,start,end\nAnna,2001-01-02,2001-01-03\n")
    return site


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    site = _site(tmp_path_factory.mktemp("settings"))
    _configure(site, "datasets events csv", "storms.csv")
    assert site.warnings() == []
    return site


def test_every_key_has_an_entry():
    keys = {
        f"{place} {key}".removeprefix("wx.yaml ")
        for place, model in settings_models()
        for key in model.model_fields
    }
    assert sorted(keys) == sorted([*MATCHES_NOTHING, *WITHOUT_SUCH_A_VALUE])


@pytest.mark.parametrize("key", MATCHES_NOTHING)
def test_a_value_that_matches_nothing_is_told_every_time(built, tmp_path, key):
    site = _site(tmp_path) if "executor" in key else built  # An executor needs some work to do.
    value, words = MATCHES_NOTHING[key]
    _configure(site, key, value)
    for _ in range(2):  # The second build reuses all that the first made.
        messages = [text.replace(str(site.root), "") for text in _messages(site, key)]
        assert any(words in message for message in messages), messages


@pytest.mark.parametrize("key", WITHOUT_SUCH_A_VALUE)
def test_any_other_key_refuses_a_word_that_it_lacks(built, key):
    _configure(built, key, "nothing")
    with pytest.raises(WxError, match=f"{key.split()[-1]}.*'nothing'"):
        _ = built.project
