"""Logarithms, classes, differences and forcings: right on the host, and the same on a device."""

import gpu_stand_ins
import jax
import numpy as np
import pytest
from archives import Site, frames_at, weather
from point_archives import built_on_points, point_weather

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.times import GREGORIAN, TimeAxis
from wx_training import Stream
from wx_training.stream.derived.forcings import ALL_FORCINGS, fill_forcings
from wx_training.stream.loading import device_forcings
from wx_training.stream.reading import sweeps
from wx_training.stream.reading.logarithm import mirrored_logarithm

CHANNELS = ["t2m", "tp", "soil", "z"]
METHODS = {"tp": {"method": "log", "epsilon": 0.3}, "soil": {"method": "categorical", "top": 3}}
# Over several sweeps, with a target that is no input, and rows that cross the seam.
ROLLOUT = {
    "batch_size": 2,
    "history": 2,
    "num_steps": 2 * sweeps.MAX_FRAMES,
    "channels": ["z", "soil", "t2m"],
    "target_channels": ["tp", "t2m", "soil"],
    "differences": True,
    "fill_nan": -7.0,
    "region": {"lat": (-80, 70), "lon": (20, 10)},
}


def rain_and_soil(data):
    random = np.random.default_rng(2)
    shape = data[:, 0].shape
    data.values[:, 1] = random.gamma(0.2, 4, shape) * random.choice([0, 1, 1, -1e-3], shape)
    data.values[:, 2] = random.choice([1, 4, 7, 9], shape, p=[0.2, 0.5, 0.25, 0.05])
    data.values[random.random(data.shape) < 0.02] = np.nan
    return data


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """A large grid has a chunk for each channel, and several blocks in each."""

    def site():
        return Site(tmp_path_factory.mktemp("one_pass"))

    small = rain_and_soil(weather(steps=12, channels=CHANNELS, shape=(9, 37)))
    large = rain_and_soil(weather(steps=12, channels=CHANNELS, shape=(91, 367)))
    points = rain_and_soil(point_weather(steps=12, channels=CHANNELS, points=33_000))
    points.coords["lon"] = ("point", np.r_[np.linspace(0, 359, 20_000), points.lon[20_000:]])
    stats = {"normalize": METHODS}
    return {
        "small": site().built(small, stats=stats, encoding="int16"),
        "large": site().built(large, stats=stats),
        "compressed": site().built(large, stats=stats, encoding="lz4"),
        "points": built_on_points(site(), points, np.ones(33_000), stats=stats, encoding="int16"),
    }


def transformed(ds, stream, times):
    """The window's frames in float64, with logarithms and classes: (..., channel, *grid)."""
    values = frames_at(ds.to_xarray().load(), times).astype(np.float64)
    if ds.lat.shape == ds.lon.shape:
        values = values[..., (ds.lat >= -80) & (ds.lat <= 70) & ((ds.lon >= 20) | (ds.lon <= 10))]
    else:
        columns = [np.abs(ds.lon - lon % 360).argmin() for lon in stream.lon]
        values = values[..., np.isin(ds.lat, stream.lat), :][..., columns]
    rain, soil = values[:, :, 1], np.rint(values[:, :, 2])
    values[:, :, 1] = np.sign(rain) * np.log1p(np.abs(rain) / 0.3)
    values[:, :, 2] = np.select([soil == 4, soil == 7, soil == 1, soil == 9], range(4), np.nan)
    return values


@pytest.mark.parametrize("name", ["small", "large", "compressed", "points"])
def test_a_long_rollout_against_float64(datasets, name):
    ds = datasets[name]
    with Stream(ds, backend="numpy", **ROLLOUT) as stream:
        batch = next(stream)
    values = transformed(ds, stream, batch.times)
    stats = artifacts_of(ds).stats
    along_channels = (slice(None), *[None] * (values.ndim - 3))
    offset, factor = stats.normalizer.offset, stats.normalizer.factor
    states = (values - offset[along_channels]) * factor[along_channels]
    changes = np.diff(values, axis=1) * stats.change_normalizer(1).factor[along_channels]
    changes[:, :, 2] = values[:, 1:, 2]
    for actual, wanted in (
        (batch.inputs, states[:, :2, [3, 2, 0]]),
        (batch.targets, changes[:, 1:, [1, 0, 2]]),
    ):
        np.testing.assert_allclose(actual, np.nan_to_num(wanted, nan=-7), rtol=1e-6, atol=2e-6)


@pytest.mark.parametrize("region", [{"lon": (30, 300)}, {"lat": (60, 62)}], ids=["runs", "single"])
def test_points_in_long_runs_and_far_apart(site, region):
    truth = point_weather(steps=3, channels="a", points=40_000)
    if "lon" in region:  # As on a reduced Gaussian grid.
        truth.coords["lon"] = ("point", np.arange(40_000) * 1.7 % 360)
    else:
        truth.coords["lat"] = ("point", np.random.default_rng(0).permutation(truth.lat))
    ds = built_on_points(site, truth, np.ones(40_000))
    options = {"batch_size": 2, "normalize": False, "differences": True, "backend": "numpy"}
    stream = Stream(ds, region=region, **options)
    batch = next(stream)
    ((axis, (lowest, highest)),) = region.items()
    inside = np.abs(truth[axis].values - (lowest + highest) / 2) < (highest - lowest) / 2 + 1e-4
    wanted = frames_at(truth, batch.times)[..., inside]
    np.testing.assert_array_equal(batch.inputs, wanted[:, :1])
    np.testing.assert_array_equal(batch.targets, np.diff(wanted, axis=1))


def assert_same_bits(batch, other):
    def compare(values, wanted):
        np.testing.assert_array_equal(np.asarray(values).view("i4"), wanted.view("i4"))

    jax.tree.map(compare, batch, other)


@pytest.mark.parametrize(
    ("name", "delivery"),
    [
        ("small", {"reader": "staged"}),
        ("small", {"reader": "gpudirect", "verify": "never"}),
        ("small", {"cache": "device"}),
        ("points", {"reader": "pinned"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("channels", [ROLLOUT["channels"], CHANNELS], ids=["apart", "shared"])
def test_a_device_gives_the_hosts_bits(datasets, name, delivery, channels, monkeypatch):
    gpu_stand_ins.install(monkeypatch)
    options = ROLLOUT | {"channels": channels, "num_steps": 2, "forcings": ["tisr", "sin_day"]}
    on_host = next(Stream(datasets[name], backend="numpy", **options))
    with Stream(datasets[name], num_devices=1, **options, **delivery) as stream:
        assert_same_bits(next(stream), on_host)


@pytest.mark.parametrize("name", ["large", "points"])
def test_the_kernels_forcings_are_numpys(datasets, name, monkeypatch):
    ds = datasets[name]
    batch = next(Stream(ds, batch_size=1, forcings=ALL_FORCINGS, backend="numpy"))
    grid = artifacts_of(ds).store.grid
    wanted = np.empty((2, len(ALL_FORCINGS), *grid.shape), np.float32)
    times = TimeAxis(batch.times[0].astype(np.int64), GREGORIAN)
    fill_forcings(ALL_FORCINGS, times, grid, wanted)
    assert_same_bits(batch.forcings[0], grid.as_fields(wanted))

    monkeypatch.setattr(device_forcings, "_has_float64", lambda device: False)  # As a TPU.
    staged = Stream(ds, batch_size=1, forcings=ALL_FORCINGS, reader="staged", num_devices=1)
    assert_same_bits(next(staged), batch)


def test_the_logarithm_over_all_of_float32():
    values = np.arange(0x00800000, 0x7F800000, 4099, dtype=np.int32).view(np.float32)
    values = np.concatenate([values, -values[::100]])
    wanted = np.sign(values) * np.log1p(np.abs(values.astype(np.float64)))
    with np.errstate(all="ignore"):
        actual = mirrored_logarithm(values, np.float32(1), np.float32(-0.0), np.where)
        special = np.array([0, np.inf, -np.inf, np.nan], np.float32)
        unchanged = mirrored_logarithm(special, np.float32(5), np.float32(-0.0), np.where)
    assert (np.abs(actual - wanted) / np.spacing(np.abs(actual))).max() < 3
    np.testing.assert_array_equal(unchanged, special)
