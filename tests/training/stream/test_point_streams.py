"""Streams on a list of points, and the fixed fields that a stream cuts like its batches."""

import gpu_stand_ins
import jax
import numpy as np
import pytest
from archives import Site, band_areas, frames_at
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from point_archives import built_on_points, point_weather

from wx_training import Stream, WxError, shard_batch

REGION = {"lat": (-40, 50), "lon": (300, 120)}
CHANNELS = ["z_500", "z_850", "t"]


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    truth = point_weather(steps=20, channels=CHANNELS)
    truth[:, 2, 21] = np.nan
    areas = np.linspace(1, 2, 60)
    return built_on_points(Site(tmp_path_factory.mktemp("points")), truth, areas), truth, areas


def inside(truth):
    lat, lon = truth.lat.values, truth.lon.values
    return (lat >= -40) & (lat <= 50) & ((lon >= 300) | (lon <= 120))


@pytest.mark.parametrize("reader", ["fused", "staged", "pinned", "gpudirect"])
def test_every_reader_streams_a_region_of_points(points, reader, monkeypatch):
    ds, truth, _ = points
    gpu_stand_ins.install(monkeypatch)
    options = {"region": REGION, "forcings": ["sin_lat", "cos_lon"], "differences": True}
    options |= {"reader": reader, "num_devices": 1, "verify": "never"}
    with Stream(ds, batch_size=4, history=2, num_steps=2, channels="z", **options) as stream:
        batch = next(stream)
    assert stream.channels == stream.target_channels == ("z_500", "z_850")
    wanted = frames_at(truth, batch.times)[:, :, :2, inside(truth)]
    mean, std = (ds.stats[name].values[:2, None] for name in ("mean", "std"))
    np.testing.assert_allclose(batch.inputs, (wanted[:, :2] - mean) / std, atol=1e-4)
    physical = stream.denormalize_targets(np.asarray(batch.targets), np.asarray(batch.inputs))
    np.testing.assert_allclose(physical, wanted[:, 2:], rtol=1e-6)
    places = [np.sin(np.deg2rad(stream.lat)), np.cos(np.deg2rad(stream.lon))]
    np.testing.assert_allclose(batch.forcings[3, 3], places, atol=1e-7)


def test_points_are_sharded_or_refused(points):
    ds, *_ = points

    def over(count):
        mesh = Mesh(np.array(jax.devices()[:count]), ("points",))
        return NamedSharding(mesh, PartitionSpec(None, None, None, "points"))

    options = {"batch_size": 3, "forcings": ["cos_zenith"], "passes": 1}
    whole = next(Stream(ds, backend="numpy", **options))
    batch = next(Stream(ds, sharding=over(4), **options))
    assert batch.inputs.addressable_shards[0].data.shape == (3, 1, 3, 15)
    jax.tree.map(np.testing.assert_array_equal, batch, whole)
    with pytest.raises(WxError, match="point axis of inputs has length 60, which does not divide"):
        Stream(ds, sharding=over(8), **options)
    with pytest.raises(WxError, match="`patch_size` cuts rows and columns"):
        Stream(ds, patch_size=2, **options)


def test_fixed_fields_of_a_region_of_points(points):
    ds, truth, areas = points
    stream = Stream(ds, batch_size=8, region=REGION, channels=["t", "z"], target_channels="z")
    kept = areas[inside(truth)]
    np.testing.assert_allclose(stream.area_weights, kept / kept.mean(), rtol=1e-6)
    missing = np.isnan(truth.values[0, [2, 0, 1]][:, inside(truth)])
    assert missing.any()
    np.testing.assert_array_equal(stream.missing, missing)
    np.testing.assert_array_equal(stream.target_missing, missing[1:])


def test_area_weights_of_a_region_keep_the_cells_of_the_whole_grid(plain):
    _, ds, _ = plain
    stream = Stream(ds, region={"lat": (0, 90), "lon": (300, 60)})
    areas = band_areas(ds.lat)[ds.lat >= 0].reshape(-1, 1) * np.ones(len(stream.lon))
    np.testing.assert_allclose(stream.area_weights, areas / areas.mean(), rtol=1e-6)


def test_a_jitted_function_takes_batches_and_compiles_once(plain):
    traced = []

    @jax.jit
    def step(batch):
        traced.append(batch.times)
        return batch

    with Stream(plain[1], batch_size=8, passes=1) as stream:
        for batch in (next(stream), next(stream)):
            result = step(batch)
            np.testing.assert_array_equal(result.targets, batch.targets)
            assert result.times is None  # And not those of the first batch.
            assert jax.tree.map(np.asarray, batch).times is batch.times
            assert shard_batch(batch).times is batch.times
    assert traced == [None]
