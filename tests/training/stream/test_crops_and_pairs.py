"""`crop`, `paired`, `num_steps=0` and `cache="device"`, alone and all together."""

import json
from itertools import islice

import gpu_stand_ins
import jax
import numpy as np
import pytest
from archives import Site, frames_at, weather
from jax.sharding import NamedSharding, PartitionSpec
from point_archives import built_on_points, point_weather

from wx_training import Stream, WxError, shard_batch
from wx_training.stream.loading import device_cache

ON_HOST = {"batch_size": 8, "backend": "numpy"}


@pytest.fixture(scope="module")
def coarse(tmp_path_factory):
    """A dataset on points that starts four steps after `plain`, and lacks one step."""
    truth = point_weather("2001-12-25", 70, channels="xy", points=7, seed=3).drop_isel(time=10)
    site = Site(tmp_path_factory.mktemp("coarse"))
    return built_on_points(site, truth, np.ones(7), encoding="int16"), truth


def patches(values, origins, crop):
    """Each window's patch of (window, ..., lat, lon), by rolling it to the corner."""
    rolled = [
        np.roll(each, -origin, (-2, -1)) for each, origin in zip(values, origins, strict=True)
    ]
    return np.stack(rolled)[..., : crop[0], : crop[1]]


@pytest.mark.parametrize(
    ("region", "first_columns"),
    [(None, 12), ({"lon": (90, 89)}, 12), ({"lat": (-60, 90), "lon": (270, 120)}, 4)],
)
def test_a_crop_is_a_patch_of_the_whole_window(plain, region, first_columns):
    options = {"region": region, "history": 2, "differences": True, "forcings": ["tisr"], **ON_HOST}
    whole, cropped = Stream(plain[1], **options), Stream(plain[1], crop=(3, 5), **options)
    origins = []
    for full, batch in islice(zip(whole, cropped, strict=True), 30):
        for name in ("inputs", "targets", "forcings"):
            wanted = patches(getattr(full, name), batch.origins, (3, 5))
            np.testing.assert_array_equal(getattr(batch, name), wanted)
        origins += batch.origins.tolist()
    rows, columns = map(set, zip(*origins, strict=True))
    assert (rows, columns) == (set(range(len(whole.lat) - 2)), set(range(first_columns)))

    fields = np.random.default_rng(0).random((2, *cropped.area_weights.shape), np.float32)
    wanted = patches([fields] * 8, batch.origins, (3, 5))
    np.testing.assert_array_equal(cropped.cut(fields, batch.origins), wanted)
    cut = jax.jit(lambda batch: cropped.cut(fields, batch.origins))
    np.testing.assert_array_equal(cut(batch), wanted)


def test_a_wide_crop_of_a_large_grid_is_verified_whole(site):
    truth = weather(steps=3, shape=(91, 400))
    ds = site.built(truth)
    options = {"batch_size": 2, "crop": (50, 300), "normalize": False, "backend": "numpy"}
    for batch in Stream(ds, passes=4, **options):
        wanted = patches(frames_at(truth, batch.times[:, 1:]), batch.origins, (50, 300))
        np.testing.assert_array_equal(batch.targets, wanted)
    with (ds.store_path / "fields/c.0.0.0.0").open("r+b") as file:
        file.write(b"flip")
    with pytest.raises(WxError, match="checksum"):
        next(Stream(ds, **options | {"crop": 1}))


def test_crops_follow_the_seed_and_the_position(plain):
    def origins(batches):
        return [batch.origins.tolist() for batch in batches]

    endless = origins(islice(Stream(plain[1], crop=4, **ON_HOST), 14))
    assert endless[:7] != endless[7:]
    assert endless[:7] != origins(Stream(plain[1], crop=4, seed=1, passes=1, **ON_HOST))
    finite = Stream(plain[1], crop=4, passes=1, **ON_HOST)
    assert origins(finite.epoch()) + origins(finite.epoch()) == endless
    window = finite.window("2001-12-26")
    assert window.inputs.shape == (1, 1, 3, 4, 4)
    assert origins([window]) == origins([finite.window("2001-12-26")])


@pytest.mark.parametrize("normalize", [True, False])
def test_a_paired_dataset_comes_at_the_times_that_both_have(plain, coarse, normalize):
    other, truth = coarse
    options = {"history": 2, "num_steps": 0, "normalize": normalize, **ON_HOST}
    stream = Stream(plain[1], paired={"coarse": other}, **options)
    shared = np.intersect1d(plain[2].time, truth.time)
    both_ends = np.intersect1d(shared, shared + np.timedelta64(6, "h"))
    np.testing.assert_array_equal(stream.window_times, both_ends)
    batch = next(stream)
    assert batch.targets.shape == (8, 0, 3, 8, 12)
    wanted = frames_at(truth, batch.times)
    if normalize:
        wanted = (wanted - other.stats["mean"].values[:, None]) / other.stats["std"].values[:, None]
    np.testing.assert_allclose(batch.paired["coarse"], wanted, atol=1e-3)


def test_a_state_knows_its_crop_and_its_paired_data(plain, coarse):
    ds, other = plain[1], coarse[0]
    assert not {"crop", "paired"} & set(Stream(ds, **ON_HOST).state_dict()["stream"])
    state = Stream(ds, crop=4, paired={"other": other}, **ON_HOST).state_dict()
    with pytest.raises(WxError, match="crop: was"):
        Stream(ds, crop=2, paired={"other": other}, **ON_HOST).load_state_dict(state)
    changed = Stream(ds, crop=4, paired={"other": ds}, **ON_HOST)
    with pytest.raises(WxError, match="paired_data: was"):
        changed.load_state_dict(state)
    changed.load_state_dict(state, allow="data")


def over_batch_and_lon():
    mesh = jax.make_mesh((2, 2), ("windows", "lon"), devices=jax.devices()[:4])
    return NamedSharding(mesh, PartitionSpec("windows", None, None, None, "lon"))


@pytest.mark.parametrize(
    ("delivery", "num_steps"),
    [
        ({"sharding": over_batch_and_lon}, 2),
        ({"sharding": over_batch_and_lon, "cache": "device"}, 2),
        ({"num_devices": 1, "cache": "device"}, 0),
        ({"num_devices": 2, "reader": "staged"}, 0),
        ({"num_devices": 1, "reader": "gpudirect"}, 2),
        ({"backend": "numpy", "rank": 1, "world_size": 2}, 2),
    ],
)
def test_all_together_resume_in_any_delivery(plain, coarse, delivery, num_steps, monkeypatch):
    gpu_stand_ins.install(monkeypatch)
    monkeypatch.setattr(device_cache, "_PIECE_BYTES", 5000)
    options = {
        "batch_size": 8,
        "crop": (3, 6),
        "paired": {"coarse": coarse[0]},
        "channels": ["c", "a"],
        "forcings": ["cos_zenith"],
        "num_steps": num_steps,
        "differences": num_steps > 0,
        "passes": 2,
        "drop_last": False,
    }
    if "sharding" in delivery:
        delivery = delivery | {"sharding": delivery["sharding"]()}
    own_windows = slice(4 * delivery.get("rank", 0), 8)
    alone = Stream(plain[1], backend="numpy", **options)
    list(islice(alone, 3))
    with Stream(plain[1], **options, **delivery) as stream:
        stream.load_state_dict(json.loads(json.dumps(alone.state_dict())))
        for batch, whole in zip(stream, alone, strict=True):
            wanted = jax.tree.map(lambda values: values[own_windows], whole)
            jax.tree.map(np.testing.assert_array_equal, batch, wanted)
            assert getattr(batch.inputs, "sharding", None) == stream.sharding
    assert isinstance(shard_batch(whole).origins, np.ndarray)


def test_a_device_cache_reads_once_and_is_divided(site):
    ds = site.built(truth := weather())
    with Stream(ds, batch_size=8, normalize=False, cache="device", num_devices=2) as stream:
        next(stream)
        (kept,) = stream._route.loader._kept.values()
        assert [len(shard.data) for shard in kept.addressable_shards] == [20, 20]
        (ds.store_path / "fields/c.0.0.0.0").unlink()
        for batch in (*stream.epoch(), *stream.epoch()):
            np.testing.assert_array_equal(batch.inputs, frames_at(truth, batch.times[:, :1]))


def test_a_split_that_does_not_fit_is_refused_with_both_sizes(plain, monkeypatch):
    monkeypatch.setattr(device_cache, "usable_memory", lambda: 100_000)
    with pytest.raises(WxError, match="needs 53 kB on each of 2 devices.* only 50 kB free"):
        Stream(plain[1], batch_size=8, cache="device", num_devices=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": (9, 2)}, "`crop` is 9x2, more than the 8x12 points"),
        ({"crop": 0}, r"Stream\(crop=0\)"),
        ({"crop": 6, "patch_size": 4}, "no multiple of `patch_size`"),
        ({"paired": ["other"]}, "must map names to datasets"),
        ({"paired": {"other": "era5"}}, "must be the result of `open_dataset`"),
        ({"cache": "host"}, "'device'"),
        ({"cache": "device", "backend": "numpy"}, "needs JAX's devices"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(plain, options, message):
    with pytest.raises(WxError, match=message):
        Stream(plain[1], **options)


def test_datasets_that_do_not_go_together_are_refused(plain, coarse, site):
    with pytest.raises(WxError, match="`crop` cuts rows and columns"):
        Stream(coarse[0], crop=2)
    with pytest.raises(WxError, match=r"has all its times in `paired\['later'\]` too"):
        Stream(plain[1], paired={"later": site.built(weather("2005-01-01", 4))})
    with pytest.raises(WxError, match="has the calendar '360_day'"):
        Stream(plain[1], paired={"model": site.built(weather(steps=4, calendar="360_day"))})
