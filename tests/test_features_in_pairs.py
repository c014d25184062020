"""Any two features work together: from the files to the batches, wx gives what NumPy gives.

Each case sets every one of `FEATURES`, and the cases are drawn so that every two values meet. The
store is held against the model's values. Statistics and batches are then held against what the
model makes of the stored values, so that their tolerance can be tight.

For other draws, name their seeds: `WX_PAIRS_SEEDS="1 2 3" pytest tests/test_features_in_pairs.py`.
"""

import os
from contextlib import contextmanager, nullcontext
from functools import cache
from unittest.mock import Mock

import gpu_stand_ins
import numpy as np
import pytest
from archives import Site
from buckets import Buckets, azure_connection
from model_archives import FORMATS, as_xarray, random_weather, write_archive
from model_checks import check_statistics, check_store, check_stream
from model_dataset import HOUR, ModelDataset, ModelScaling
from model_grids import SOURCE_GRIDS, TARGET_GRIDS, even_grid
from pairwise import all_pairs, draw_cases, matches, pairs_in, possible_pairs
from remotes import web_server

from wx_assets import Project
from wx_assets.pipeline.execution import workers
from wx_assets.pipeline.execution.pools import on_processes
from wx_catalog.frames import shards
from wx_catalog.storage import url
from wx_training import WxError, open_dataset

pytestmark = pytest.mark.integration

TIMES = np.datetime64("2001-12-26T00") + 6 * HOUR * np.arange(40)
TRAIN = ["2001-12-26T00", "2002-01-03T18"]
DATASET_REGION = {"lat": [-7, 64], "lon": [-33, 71]}
STREAM_REGION = {"lat": (13, 61), "lon": (-27, 38)}
FORCINGS = ["tisr", "cos_zenith", "sin_day", "cos_lat"]

SECOND_GRID = even_grid(36.0)  # That of `msl`, where a dataset has two.

# The settings that give a dataset its first channel, with that channel's name and its formula.
THETA = (
    {"derive": {"theta": {"function": "potential_temperature", "inputs": ["t2m", "msl"]}}},
    "theta",
    lambda w: w["t2m"] * (100_000 / w["msl"]) ** 0.285691,
)
RECIPES = {
    "plain": ({}, "t2m", lambda w: w["t2m"]),
    "convert": ({"convert": {"t2m": "degF"}}, "t2m", lambda w: 1.8 * w["t2m"] - 459.67),
    "formula": (
        {"derive": {"spread": "abs(t2m - d2m)"}},
        "spread",
        lambda w: np.abs(w["t2m"] - w["d2m"]),
    ),
    "function": THETA,
    "function of two grids": THETA,
    "hold": ({"hold": {"msl": "24h"}}, "t2m", lambda w: w["t2m"]),
    "accumulate": ({"step": "12h", "accumulate": {"tp": "6h"}}, "t2m", lambda w: w["t2m"]),
}
NORMALIZATIONS = {
    "standard": {},
    "log": {"tp": "log", "msl": "minmax"},
    "classes": {"ptype": "categorical"},
}
ROUTES = {
    "numpy": {"backend": "numpy"},
    "fused": {"backend": "cpu", "num_devices": 2},
    "staged": {"backend": "cpu", "num_devices": 2, "reader": "staged"},
    "gpudirect": {"backend": "cpu", "num_devices": 1, "reader": "gpudirect"},
    "device cache": {"backend": "cpu", "num_devices": 2, "cache": "device"},
}
INPUTS = {
    "one": {"history": 1},
    "two": {"history": 2},
    "two, a step apart": {"history": 2, "stride": 2},
}
TARGETS = {
    "one state": {"num_steps": 1},
    "two states": {"num_steps": 2},
    "two differences": {"num_steps": 2, "differences": True},
    "none": {"num_steps": 0},
}
NO_OR_YES = (False, True)
FEATURES = {
    "format": tuple(FORMATS),
    "grid": tuple(SOURCE_GRIDS),
    "missing_points": NO_OR_YES,
    "missing_time": NO_OR_YES,
    "regrid_to": ("none", *TARGET_GRIDS),
    "method": ("none", "conservative", "bilinear", "nearest"),
    "dataset_region": NO_OR_YES,
    "recipe": tuple(RECIPES),
    "normalize": tuple(NORMALIZATIONS),
    "encoding": ("float32", "lz4", "compact", "int16"),
    "chunk_per_channel": NO_OR_YES,
    "executor": ("threads", "processes", "dask"),
    "catalog": ("local", "folder", "web", "cached bucket"),
    "route": tuple(ROUTES),
    "inputs": tuple(INPUTS),
    "targets": tuple(TARGETS),
    "physical_units": NO_OR_YES,
    "forcings": NO_OR_YES,
    "region": NO_OR_YES,
    "crop": NO_OR_YES,
    "channels": NO_OR_YES,
    "paired": ("none", "itself", "other"),
}
SLOW = {"zarr", "dask", "cached bucket", "staged", "gpudirect", "device cache"}

POINTS = ("reduced", "healpix", "stations")
MEANINGLESS = [
    {"regrid_to": ("none",), "method": FEATURES["method"][1:]},
    {"regrid_to": tuple(TARGET_GRIDS), "method": ("none",)},
    {"format": ("grib",), "grid": ("stations",)},
]
# All that wx refuses, and what its error says. A refusal of any other case fails the test.
REFUSALS = [
    ({"recipe": ("function of two grids",), "regrid_to": ("none",)}, "one grid, set `regrid`"),
    ({"format": ("hdf5",), "grid": POINTS}, r"2001\.h5: .*time, channel, lat, lon"),
    ({"format": ("hdf5",), "grid": ("curvilinear",)}, r"2001\.h5: .*lat"),
    ({"grid": ("stations",), "method": ("conservative",)}, "Conservative .* is of stations"),
    ({"regrid_to": ("stations",), "method": ("conservative",)}, "Conservative .* is of stations"),
    ({"grid": POINTS, "regrid_to": ("none",), "crop": (True,)}, "`crop` cuts rows and columns"),
    ({"regrid_to": POINTS, "crop": (True,)}, "`crop` cuts rows and columns"),
]
BARRED = MEANINGLESS + [pattern for pattern, _ in REFUSALS]
SEEDS = [int(seed) for seed in os.environ.get("WX_PAIRS_SEEDS", "0").split()]


@cache
def cases_of(seed):
    return draw_cases(FEATURES, BARRED, SLOW, seed)


def refused_cases():
    """For each value that a refusal names, the plainest case that has it, and its message."""
    plainest = {feature: values[0] for feature, values in FEATURES.items()}
    for pattern, message in REFUSALS:
        for place in range(max(map(len, pattern.values()))):
            case = plainest | {name: each[place % len(each)] for name, each in pattern.items()}
            if "regrid_to" not in pattern and case["method"] != "none":
                case["regrid_to"] = "even"
            if "method" not in pattern and case["regrid_to"] != "none":
                case["method"] = "nearest"
            yield case, message


@pytest.mark.parametrize("seed", SEEDS)
def test_every_two_values_meet(seed):
    met = set().union(*map(pairs_in, cases_of(seed)))
    assert met == possible_pairs(FEATURES, BARRED)
    refused = set().union(*(pairs_in(case) for case, _ in refused_cases()))
    for pair in all_pairs(FEATURES) - met - refused:
        assert any(matches(pattern, dict(pair)) for pattern in MEANINGLESS), pair


@pytest.mark.parametrize(
    ("seed", "number"), [(seed, number) for seed in SEEDS for number in range(len(cases_of(seed)))]
)
def test_a_case_gives_what_numpy_gives(seed, number, run_case):
    run_case(cases_of(seed)[number], np.random.default_rng([seed, number]))


@pytest.mark.parametrize(("case", "message"), list(refused_cases()))
def test_a_pair_that_cannot_work_is_refused_by_name(case, message, run_case):
    with pytest.raises(WxError, match=message):
        run_case(case, np.random.default_rng(0))


@pytest.fixture
def run_case(site, monkeypatch, request):
    def run(case, chance):
        print(case)
        monkeypatch.setattr(shards, "MAX_STEPS", 12)
        if case["chunk_per_channel"]:
            monkeypatch.setattr(shards, "LARGE_FIELD_BYTES", 0)
        if case["route"] == "gpudirect":
            gpu_stand_ins.install(monkeypatch)
        weather, settings = write_sources(site, case, chance)
        if case["executor"] == "dask":
            settings["executor"] = {"dask": request.getfixturevalue("dask_scheduler")}
        elif case["executor"] == "processes":
            settings["executor"] = {"workers": 2}
            pool_opener = use_processes(request.getfixturevalue("process_pool"), monkeypatch)
        site.configure(**settings).build()
        assert case["executor"] != "processes" or pool_opener.called
        with opened(site, case["catalog"], monkeypatch) as ds:
            is_packed = case["encoding"] == "int16"
            stored = check_store(ds, expected_dataset(case, weather), is_packed)
            methods = NORMALIZATIONS[case["normalize"]]
            scaling = check_statistics(ds, stored.during(*TRAIN), methods, is_packed)
            paired = (ds, stored, scaling) if case["paired"] == "itself" else None
            if case["paired"] == "other":
                paired = request.getfixturevalue("other_dataset")
            check_stream(ds, scaling, stream_options(case, stored.channels), paired)

    return run


@pytest.fixture(scope="module")
def process_pool():
    with on_processes(1) as pool:
        yield pool


def use_processes(pool, monkeypatch):
    """Have the build take a pool that all cases share, as it starts one for a large archive."""
    always = property(lambda load: not load.local, lambda load, value: None)
    monkeypatch.setattr(workers.Workload, "needs_processes", always)
    monkeypatch.setattr(workers, "on_processes", opener := Mock(return_value=nullcontext(pool)))
    return opener


@pytest.fixture(scope="module")
def dask_scheduler():
    """Its worker is a thread of this process, which gets its tasks over TCP all the same."""
    import dask
    from distributed import LocalCluster

    assert not dask.config.get("distributed.worker.profile.enabled")  # See conftest.py.
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1,
        processes=False,
        **loopback,
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def other_dataset(tmp_path_factory):
    """One to pair with, on points and without the first two days, and the model of it."""
    site, grid = Site(tmp_path_factory.mktemp("other")), SOURCE_GRIDS["healpix"]
    times = TIMES[8:]
    fields = random_weather(grid, len(times), 0, np.random.default_rng(0))["d2m"]
    write_archive(site.data, "netcdf4", grid, times, {"d2m": fields})
    model = ModelDataset(times, 6 * HOUR, ["d2m"], fields[:, None], grid, grid.whole)
    return site.built(), model, ModelScaling(model, grid.areas, {})


def channels_of(case):
    classes = ["ptype"] if case["normalize"] == "classes" else []
    return [RECIPES[case["recipe"]][1], "tp", "msl", *classes]


def times_kept(case):
    return np.arange(len(TIMES)) != (5 if case["missing_time"] else -1)


def write_sources(site, case, chance):
    """Write the files, and return their weather at all `TIMES` and the dataset's settings."""
    grid = SOURCE_GRIDS[case["grid"]]
    weather = random_weather(grid, len(TIMES), 0.15 * case["missing_points"], chance)
    together = [*weather]
    folders = {"data": (together, grid, times_kept(case))}
    if case["recipe"] == "hold":
        together.remove("msl")
        folders["daily"] = (["msl"], grid, slice(None, None, 4))
    if case["recipe"] == "function of two grids":
        together.remove("msl")
        weather["msl"] = random_weather(SECOND_GRID, len(TIMES), 0, chance)["msl"]
        folders["coarse"] = (["msl"], SECOND_GRID, times_kept(case))
    sources = []
    for folder, (names, grid, kept) in folders.items():
        fields = {name: weather[name][kept] for name in names}
        options = write_archive(site.root / folder, case["format"], grid, TIMES[kept], fields)
        sources.append({"path": folder, **options})

    settings = {
        "source": sources,
        "channels": channels_of(case),
        "encoding": case["encoding"],
        "splits": {"train": TRAIN, "val": ["2002-01-04", None]},
        "stats": {"strides": [1, 2], "normalize": NORMALIZATIONS[case["normalize"]]},
        **RECIPES[case["recipe"]][0],
    }
    if case["dataset_region"]:
        settings["region"] = DATASET_REGION
    if case["regrid_to"] != "none":
        settings["regrid"] = {"to": name_target(site, case["regrid_to"]), "method": case["method"]}
    return weather, settings


def name_target(site, target):
    names = {"even": 15, "reduced": "O5", "healpix": "H3"}
    if target in names:
        return names[target]
    grid = TARGET_GRIDS[target]
    field = {"t2m": np.ones((1, len(grid.lat)))}
    as_xarray(grid, TIMES[:1], field).to_netcdf(site.root / "grid.nc", engine="netcdf4")
    return {"file": "grid.nc"}


def expected_dataset(case, weather):
    """Hold, convert, derive, accumulate and regrid. Inputs on two grids are regridded first."""
    _, first_channel, formula = RECIPES[case["recipe"]]
    channels, grid = channels_of(case), SOURCE_GRIDS[case["grid"]]
    if case["recipe"] == "function of two grids":
        pressure = on_final_grid(case, weather, ["msl"], SECOND_GRID)
        others = on_final_grid(case, weather, ["t2m", "tp", "ptype"], grid)
        return others.joined(pressure).with_derived(first_channel, formula, channels)
    if case["recipe"] == "hold":
        weather = weather | {"msl": weather["msl"][::4].repeat(4, axis=0)}
    return on_final_grid(case, weather | {first_channel: formula(weather)}, channels, grid)


def on_final_grid(case, weather, channels, grid):
    kept = times_kept(case)
    values = np.stack([weather[name][kept] for name in channels], axis=1)
    model = ModelDataset(TIMES[kept], 6 * HOUR, channels, values, grid, grid.whole)
    if case["recipe"] == "accumulate":
        model = model.at_double_step("tp")
    region = DATASET_REGION if case["dataset_region"] else None
    if case["regrid_to"] != "none":
        return model.regridded(TARGET_GRIDS[case["regrid_to"]], case["method"], region)
    return model.cut_to_region(region) if region else model


@contextmanager
def opened(site, catalog, monkeypatch):
    """The dataset where it was built, or after a push to a folder or to an imitation of Azure."""
    if catalog == "local":
        yield site.open()
        return
    project, shared = Project(site.config), site.root / "served" / "shared"
    shared.mkdir(parents=True)
    with web_server(shared.parent, Buckets) as server:
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azure_connection(server))
        url._client.cache_clear()
        project.push("az://shared/catalog" if "bucket" in catalog else shared / "catalog")
        address = shared / "catalog" if catalog == "folder" else f"{server.address}/shared/catalog"
        local_cache = site.root / "cache" if catalog == "cached bucket" else None
        yield open_dataset(address, "era5", cache=local_cache)
    url._client.cache_clear()


def stream_options(case, channels):
    options = INPUTS[case["inputs"]] | TARGETS[case["targets"]] | ROUTES[case["route"]]
    options["normalize"] = not case["physical_units"]
    if case["forcings"]:
        options["forcings"] = FORCINGS
    if case["region"]:
        options["region"] = STREAM_REGION
    if case["crop"]:
        options["crop"] = (2, 3)
    if case["channels"]:
        options["channels"] = channels[:0:-1]
    if case["channels"] and options["num_steps"]:
        options["target_channels"] = [channels[-1], *channels[:2]]
    return options
