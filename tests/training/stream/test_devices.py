"""The same global batches on any number of devices and hosts."""

import itertools
import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from archives import weather
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from processes import free_port, started

from wx_training import Stream, WxError, shard_batch

OPTIONS = {"batch_size": 8, "history": 2, "forcings": ["sin_day"], "passes": 2, "drop_last": False}
ARRAYS = ("inputs", "targets", "forcings", "mask", "times")


def on_mesh(*spec, y=4):
    devices = np.reshape(jax.devices("cpu")[: 2 * y], (2, y))
    return NamedSharding(Mesh(devices, ("x", "y")), P(*spec))


def assert_same_batches(ds, stream):
    for found, expected in zip(stream, Stream(ds, backend="numpy", **OPTIONS), strict=True):
        for name in ARRAYS:
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    return found


@pytest.mark.parametrize("count", [1, 2, 4, 8])
def test_any_number_of_devices(plain, count):
    stream = Stream(plain[1], backend="cpu", num_devices=count, **OPTIONS)
    shards = assert_same_batches(plain[1], stream).inputs.addressable_shards
    assert [shard.device for shard in shards] == jax.devices("cpu")[:count]
    assert {len(shard.data) for shard in shards} == {8 // count}


# The staged reader compiles for each device, so it gets a smaller mesh.
@pytest.mark.parametrize(("reader", "y"), [("fused", 4), ("staged", 2)])
@pytest.mark.parametrize(
    "spec",
    [(), ("y",), (("y", "x"),), ("x", None, None, "y"), (None, None, None, "x", "y")],
    ids=str,
)
def test_any_named_sharding(plain, spec, reader, y):
    sharding = on_mesh(*spec, y=y)
    stream = Stream(plain[1], sharding=sharding, reader=reader, **OPTIONS)
    assert assert_same_batches(plain[1], stream).targets.sharding == sharding


def test_a_mesh_with_explicit_axes(plain):
    mesh = jax.make_mesh(
        (4,), ("data",), (jax.sharding.AxisType.Explicit,), devices=jax.devices("cpu")[:4]
    )
    with jax.set_mesh(mesh):
        for reader in ("fused", "staged"):
            stream = Stream(
                plain[1], sharding=NamedSharding(mesh, P("data")), reader=reader, **OPTIONS
            )
            assert_same_batches(plain[1], stream)


def test_an_axis_that_does_not_divide_is_named(plain):
    with pytest.raises(WxError, match="lat axis of inputs has length 6.*4 devices.*patch_size"):
        Stream(plain[1], sharding=on_mesh("x", None, None, "y"), patch_size=6)


def test_shard_batch_places_a_pytree():
    seconds = np.arange(8) + 2**40
    tree = {
        "x": [np.ones((8, 3), np.float32), jax.numpy.arange(8)],
        "rate": 0.5,
        "times": np.arange(8).astype("datetime64[s]"),
        "meta": {"seconds": seconds},
    }
    placed = shard_batch(tree, on_mesh("y", None), keep_on_host=["meta"])
    assert [leaf.sharding.spec[0] for leaf in placed["x"]] == ["y", "y"]
    np.testing.assert_array_equal(placed["x"][1], np.arange(8))
    assert placed["rate"].is_fully_replicated
    assert placed["times"] is tree["times"]
    assert placed["meta"]["seconds"] is seconds
    with pytest.raises(WxError, match="meta.seconds holds numbers that JAX would cut"):
        shard_batch(tree)
    with pytest.raises(WxError, match="Did you mean 'meta'"):
        shard_batch(tree, keep_on_host="metaa")
    with pytest.raises(WxError, match="batch axis of x has length 3"):
        shard_batch({"x": np.ones(3)}, on_mesh("y"))


def test_shard_batch_places_a_numpy_streams_batches(plain):
    batches = map(shard_batch, Stream(plain[1], backend="numpy", **OPTIONS))
    assert len(assert_same_batches(plain[1], batches).inputs.devices()) == jax.device_count()


HOST = """
import hashlib, json, sys, jax, numpy as np
from jax.experimental.multihost_utils import process_allgather
catalog, port, rank, content, state = sys.argv[1:]
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.distributed.initialize(
    f"127.0.0.1:{port}", 2, int(rank), cluster_detection_method="deactivate",
    coordinator_bind_address=f"127.0.0.1:{port}",
)
from wx_training import Stream, open_dataset, shard_batch
from wx_training.stream.loading.fillers import StoreFiller
fill, counts, report = StoreFiller.fill, [], {}
def counted_fill(self, draw, buffers, items, current):
    counts.append(len(items) * len(self._sweep.times))
    fill(self, draw, buffers, items, current)
StoreFiller.fill = counted_fill
for reader in ("fused", "staged"):
    stream = Stream(open_dataset(catalog, "era5"), reader=reader, **json.loads(content))
    stream.load_state_dict(json.loads(state))
    batches = ((b.inputs, b.targets, b.forcings, b.mask) for b in stream)
    whole = (process_allgather(arrays, tiled=True) for arrays in batches)
    report[reader] = [[array.tolist() for array in arrays] for arrays in whole]
mine = shard_batch(np.full(2, int(rank)), process_local=True)
report |= {"joined": process_allgather(mine, tiled=True).tolist(), "frames": sum(counts)}
with open(f"{rank}.json", "w") as file:
    json.dump(report | {"state": stream.state_dict()}, file)
"""


@pytest.mark.integration
def test_two_hosts_resume_one_hosts_stream_and_each_reads_half(site):
    ds, port = site.built(weather(steps=23)), free_port()
    with Stream(ds, backend="numpy", **OPTIONS) as alone:
        list(itertools.islice(alone, 2))
        state = alone.state_dict()
        expected = [[getattr(batch, name).tolist() for name in ARRAYS[:4]] for batch in alone]

    def host(rank):
        arguments = site.catalog, port, rank, json.dumps(OPTIONS), json.dumps(state)
        return started(
            [sys.executable, "-c", HOST, *arguments], cwd=site.root, stderr=subprocess.PIPE
        )

    with host(0) as first, host(1) as second:
        for rank, process in enumerate((first, second)):
            errors = process.communicate(timeout=100)[1]
            assert process.returncode == 0, errors
            report = json.loads((site.root / f"{rank}.json").read_text())
            assert report["fused"] == report["staged"] == expected
            assert report["frames"] == 2 * len(expected) * 4 * 3
            assert report["state"] == alone.state_dict()
            assert report["joined"] == [0, 0, 1, 1]
