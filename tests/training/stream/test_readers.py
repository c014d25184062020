"""Every reader, encoding and way of reading a file gives the same bits."""

import os
import sys
from functools import cache
from itertools import product

import gpu_stand_ins
import jax
import numpy as np
import pytest
import xarray as xr
from archives import Site, frames_at, weather
from processes import wait_until

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.frames.encodings import ENCODINGS
from wx_training import Stream, WxError
from wx_training.stream import route as route_module
from wx_training.stream.loading import delivery, staging
from wx_training.stream.reading import access

READERS = ["fused", "staged", "pinned", "gpudirect"]
VIEWS = {
    "all": {},
    "channels": {
        "channels": ["c", "a"],
        "target_channels": ["b", "c"],
        "history": 2,
        "fill_nan": -3.0,
    },
    "region": {
        "region": {"lat": (-50, 70), "lon": (-33, 90)},
        "patch_size": 3,
        "forcings": ["cos_zenith"],
    },
    "raw": {"normalize": False, "fill_nan": np.nan, "num_steps": 0},
}
GRIDS = {"small": (21, 31), "large": (181, 183)}  # A large grid has a chunk for each channel.


@pytest.fixture(scope="module", params=list(product(GRIDS, ENCODINGS)), ids=str)
def stored(request, tmp_path_factory):
    grid, encoding = request.param
    truth = weather(steps=9, shape=GRIDS[grid])
    truth.values[np.random.default_rng(1).random(truth.shape) < 0.05] = np.nan
    yield Site(tmp_path_factory.mktemp("stored")).built(truth, encoding=encoding)
    for function in (read_with_zarr, expected_frames, last_batch_on_host):
        function.cache_clear()


@pytest.fixture(params=list(product(READERS, ("cpu", "gpu"))), ids=str)
def route(request, monkeypatch):
    reader, backend = request.param
    if backend == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    if backend == "gpu" and reader not in delivery.usable_readers("gpu"):
        pytest.skip(f"needs the extra for {reader}")
    if backend == "cpu" and reader in ("pinned", "gpudirect"):
        gpu_stand_ins.install(monkeypatch)
    monkeypatch.setattr(staging, "_MIN_PIECE_BYTES", 5000)
    monkeypatch.setattr(staging, "_crosses_a_bus", lambda device: True)
    return {"reader": reader, "backend": backend, "num_devices": 2 if backend == "cpu" else 1}


@cache
def read_with_zarr(ds):
    zarr = xr.open_zarr(ds.store_path, chunks=None).load()
    if "fields" in zarr:
        return zarr.fields
    if "packed" not in zarr:  # `compact`, which test_compact.py compares with what Zarr reads.
        return ds.to_xarray().load()
    return (zarr.packed.astype("f4") * zarr.scale + zarr.offset).where(zarr.packed != -32768)


@cache
def expected_frames(ds, view, names, lat, lon):
    """Every frame as a stream should give it, worked out from what plain Zarr reads."""
    truth = read_with_zarr(ds).sel(channel=list(names))
    truth = truth.sel(lat=list(lat), lon=np.array(lon) % 360, method="nearest")
    if not VIEWS[view].get("normalize", True):
        return truth
    normalized = ds.normalize(truth.values, list(names))
    return truth.copy(data=np.nan_to_num(normalized, nan=VIEWS[view].get("fill_nan", 0)))


def assert_streams_the_store(ds, view, **delivery):
    """Make two passes, as checksums are verified in the first alone. Return the last batch."""
    stream = Stream(ds, batch_size=4, passes=2, drop_last=False, **VIEWS[view], **delivery)
    history = VIEWS[view].get("history", 1)
    grid = tuple(stream.lat), tuple(stream.lon)
    for batch in stream:
        for values, names, times in (
            (batch.inputs, stream.channels, batch.times[:, :history]),
            (batch.targets, stream.target_channels, batch.times[:, history:]),
        ):
            expected = frames_at(expected_frames(ds, view, tuple(names), *grid), times)
            assert (values.dtype, values.shape) == (expected.dtype, expected.shape)
            assert np.array_equal(values, expected, equal_nan=True)
    return batch


@cache
def last_batch_on_host(ds, view):
    return assert_streams_the_store(ds, view, backend="numpy")


@pytest.mark.parametrize("view", VIEWS)
def test_each_reader(stored, route, view):
    last = assert_streams_the_store(stored, view, **route)
    on_host = last_batch_on_host(stored, view)
    np.testing.assert_array_equal(last.forcings, on_host.forcings)
    np.testing.assert_array_equal(last.mask, on_host.mask)


@pytest.fixture(scope="module")
def cut_short(tmp_path_factory):
    ds = Site(tmp_path_factory.mktemp("cut")).built(weather(steps=2))
    os.truncate(ds.store_path / "fields/c.0.0.0.0", 600)
    return ds


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always read plainly")
@pytest.mark.parametrize("way", ["PLAIN", "READ_AROUND", "MAPPED", "DIRECT"])
class TestFileAccess:
    @pytest.fixture(autouse=True)
    def _force(self, way, monkeypatch, plain):
        if way == "DIRECT" and not access._takes_direct_reads(plain[0].config):
            pytest.skip("the temporary folder's file system has no direct reads")
        monkeypatch.setattr(route_module, "choose_access", lambda *_: getattr(access, way))

    def test_values(self, stored):
        for view in VIEWS:
            assert_streams_the_store(stored, view, backend="numpy")

    @pytest.mark.parametrize("verify", ["first", "never"])
    def test_a_shard_cut_within_its_last_page_is_an_error(self, cut_short, verify):
        with pytest.raises(WxError, match="cut short at chunk 1"):
            next(Stream(cut_short, batch_size=1, verify=verify, backend="numpy"))


def test_only_data_that_fits_in_memory_is_read_around(plain, monkeypatch):
    store = artifacts_of(plain[1]).store
    config = plain[0].config
    if not (access._is_on_linux_disk(config) and access._takes_direct_reads(config)):
        pytest.skip("the temporary folder is not on a local Linux disk")
    assert access.choose_access(store, 60, 3, None) == access.READ_AROUND
    assert access.choose_access(store, 6, 3, None) == access.PLAIN
    monkeypatch.setattr(access, "usable_memory", lambda: 10_000)
    assert access.choose_access(store, 60, 3, None) == access.PLAIN


def test_gpudirect_leaves_only_verifying_and_faults_to_the_host(site, monkeypatch):
    gpu_stand_ins.install(monkeypatch)
    monkeypatch.setattr(gpu_stand_ins.CuFile, "reads", 0)
    ds = site.built(weather())
    stream = Stream(ds, reader="gpudirect", backend="cpu")
    for reads in (0, 2):
        stream.window("2001-01-02")
        assert gpu_stand_ins.CuFile.reads == reads
    os.truncate(ds.store_path / "fields/c.0.0.0.0", 600)
    with pytest.raises(WxError, match="cut short"):
        stream.window("2001-01-02")


def test_fewer_batches_go_to_the_device_than_are_read(plain, monkeypatch):
    done = {"_finish": [], "_convert": []}
    for name, calls in done.items():

        def counted(*arguments, calls=calls, method=getattr(staging.StagingLoader, name)):  # noqa: B008
            calls.append(None)
            return method(*arguments)

        monkeypatch.setattr(staging.StagingLoader, name, counted)
    with Stream(plain[1], reader="staged", prefetch_batches=5, device_prefetch=1) as stream:
        for handed in (1, 2):
            next(stream)
            expected = [handed + 5, handed + 1]
            wait_until(lambda: [len(calls) for calls in done.values()] == expected, 30)  # noqa: B023
    assert [len(calls) for calls in done.values()] == [7, 3]


def test_a_reader_that_cannot_run_says_what_it_needs(monkeypatch):
    monkeypatch.setattr(delivery, "find_spec", lambda name: None)
    assert delivery.choose_reader(None, "gpu") == delivery.choose_reader(None, "tpu") == "staged"
    with pytest.raises(WxError, match=r"pip install '.\[gpudirect\]'"):
        delivery.choose_reader("gpudirect", "gpu")
    with pytest.raises(WxError, match="Choose from: fused, staged"):
        delivery.choose_reader("pinned", "cpu")
    monkeypatch.setattr(delivery, "find_spec", lambda name: name)
    for jaxlib, default in (("0.10.2", "staged"), ("0.11.0", "pinned"), ("1.0.0.dev1", "pinned")):
        monkeypatch.setattr(delivery, "version", {"jaxlib": jaxlib}.get)
        assert delivery.choose_reader(None, "gpu") == default
