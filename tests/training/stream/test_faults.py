"""A stream over real damage, real stalls and real signals."""

import errno
import gc
import os
import shutil
import signal
import threading

import numpy as np
import pytest
from archives import Site, frames_at, weather
from processes import wait_until

from wx_catalog.artifacts import store
from wx_catalog.frames import shards
from wx_training import Stream, WxError
from wx_training.stream.reading import buffers

IN_ORDER = {"batch_size": 4, "shuffle": False, "normalize": False, "num_devices": 1}


def stream_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("wx-stream")]


@pytest.fixture(autouse=True)
def _no_thread_is_left():
    if stream_threads():  # Of a stream that an earlier test dropped.
        gc.collect()
        wait_until(lambda: not stream_threads())
    yield
    wait_until(lambda: not stream_threads())  # Dropping a stream does not wait for them.


@pytest.fixture(scope="module")
def catalogs(tmp_path_factory):
    """The same weather in shards of 10 steps, by encoding. Tests damage copies of these."""
    paths = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "MAX_STEPS", 10)
        for encoding in ("float32", "lz4"):
            site = Site(tmp_path_factory.mktemp(encoding))
            site.built(weather(), encoding=encoding)
            paths[encoding] = site.catalog
    return paths


@pytest.fixture
def encoding():
    return "float32"


@pytest.fixture
def broken(site, catalogs, encoding):
    """A dataset, its truth, and the shard that batch 2 is the first to need."""
    shutil.copytree(catalogs[encoding], site.catalog, symlinks=True)
    ds = site.open()
    return ds, weather(), ds.store_path / "fields" / "c.1.0.0.0"


def flip(shard):
    with shard.open("r+b") as file:
        file.write(b"flip")


DAMAGE_ERRORS = {
    "is missing": lambda shard: shard.unlink(),
    "cut short": lambda shard: os.truncate(shard, 100),
    "fails its checksum": flip,
}


@pytest.mark.parametrize("reader_name", ["fused", "staged"])
@pytest.mark.parametrize("cause", DAMAGE_ERRORS)
def test_damage_surfaces_at_its_own_batch_and_skips_nothing(broken, cause, reader_name):
    ds, truth, shard = broken
    whole = shard.read_bytes()
    DAMAGE_ERRORS[cause](shard)
    with Stream(ds, prefetch_batches=4, reader=reader_name, **IN_ORDER) as stream:
        next(stream), next(stream)
        state = stream.state_dict()
        for _ in range(2):
            with pytest.raises(WxError, match=f"{shard}: .*{cause}"):
                next(stream)
        assert stream.state_dict() == state
        assert stream_threads() == []
        shard.write_bytes(whole)
        np.testing.assert_array_equal(next(stream).inputs[:, 0], truth[8:12])


@pytest.mark.parametrize(
    ("verify", "before", "after"),
    [("first", True, False), ("always", True, True), ("never", False, False)],
)
def test_when_checksums_are_verified(broken, verify, before, after):
    def notices(stream):
        try:
            stream.window("2001-01-03T12")
        except WxError:
            return True
        return False

    ds, _, shard = broken
    fresh, used = (Stream(ds, verify=verify, **IN_ORDER) for _ in range(2))
    assert not notices(used)
    flip(shard)
    assert (notices(fresh), notices(used)) == (before, after)


def test_a_large_grid_reads_only_the_chosen_channels(site):
    ds = site.built(truth := weather(steps=2, shape=(181, 200)))
    flip(ds.store_path / "fields" / "c.0.0.0.0")  # In channel a.
    options = IN_ORDER | {"batch_size": 1, "passes": 1}
    (batch,) = Stream(ds, channels=["c", "b"], target_channels="a", **options)
    np.testing.assert_array_equal(batch.inputs[0, 0], truth[0, [2, 1]])
    with pytest.raises(WxError, match="checksum"):
        next(Stream(ds, **options))


@pytest.mark.parametrize("encoding", ["float32", "lz4"])
@pytest.mark.parametrize("lasts", [False, True])
def test_a_fault_that_may_pass_is_retried(broken, monkeypatch, lasts):
    ds, truth, shard = broken
    aside, pauses = shard.rename(shard.with_name("aside")), []
    shard.symlink_to(shard.name)  # Opening it fails, and not as a missing file does.

    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 3 and not lasts:
            aside.replace(shard)

    monkeypatch.setattr(store, "sleep", pause)
    stream = Stream(ds, **IN_ORDER)
    if lasts:
        with pytest.raises(WxError, match=f"{shard}: .*{os.strerror(errno.ELOOP)}, in 5 tries"):
            stream.window("2001-01-03T12")
    else:
        np.testing.assert_array_equal(stream.window("2001-01-03T12").inputs[0, 0], truth[10])


@pytest.mark.parametrize("reader_name", ["fused", "staged"])
def test_a_stalled_read_times_out_and_can_be_tried_again(broken, reader_name):
    ds, truth, shard = broken
    with Stream(ds, reader=reader_name, **IN_ORDER) as stream:
        next(stream)  # Compiles.
    aside, pipe = shard.rename(shard.with_name("aside")), shard.with_name("pipe")
    os.mkfifo(pipe)  # Opening it blocks until something writes.
    shard.symlink_to(pipe)
    with Stream(ds, timeout=1, reader=reader_name, **IN_ORDER) as stream:
        next(stream), next(stream)
        with pytest.raises(WxError, match=f"{shard}: reading took over 1 s"):
            next(stream)
        aside.replace(shard)
        np.testing.assert_array_equal(next(stream).inputs[:, 0], truth[8:12])
    with pipe.open("r+b", buffering=0):
        wait_until(lambda: not stream_threads())


def test_ctrl_c_inside_next_stops_the_threads_and_skips_nothing(broken):
    ds, truth, shard = broken
    aside, pipe = shard.rename(shard.with_name("aside")), shard.with_name("pipe")
    os.mkfifo(pipe)
    shard.symlink_to(pipe)
    opened = []

    def interrupt(*_):
        aside.replace(shard)
        opened.append(pipe.open("r+b", buffering=0))
        raise KeyboardInterrupt

    stream, previous = Stream(ds, **IN_ORDER), signal.signal(signal.SIGINT, interrupt)
    next(stream), next(stream)
    threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        next(stream)
    signal.signal(signal.SIGINT, previous)
    opened[0].close()
    assert stream_threads() == []
    with stream:
        np.testing.assert_array_equal(next(stream).inputs[:, 0], truth[8:12])


def test_closing_finishing_or_dropping_a_stream_ends_its_threads(plain):
    with Stream(plain[1], backend="numpy") as stream:
        next(stream)
        assert stream_threads()
    assert stream_threads() == []
    with pytest.raises(WxError, match="closed"):
        next(stream)
    finite = Stream(plain[1], backend="numpy", passes=2)
    assert len(list(finite)) == 2
    assert stream_threads() == []
    next(Stream(plain[1], backend="numpy"))
    wait_until(lambda: not stream_threads())


@pytest.mark.parametrize("options", [{"backend": "numpy"}, {}, {"reader": "staged"}])
def test_a_batch_that_is_kept_is_never_overwritten(plain, options):
    _, ds, truth = plain
    kept = []
    with Stream(ds, batch_size=8, normalize=False, **options) as stream:
        for step in range(60):
            batch = next(stream)
            if step % 7 == 0:
                kept.append((batch.targets, batch.times[:, 1:]))
            elif step % 7 == 1:
                kept.append((np.asarray(batch.inputs)[2:4], batch.times[2:4, :1]))
    for values, times in kept:
        np.testing.assert_array_equal(values, frames_at(truth, times))


@pytest.mark.parametrize("options", [{"backend": "numpy"}, {"num_devices": 1}])
def test_buffers_are_bounded_by_the_prefetch_depth(plain, monkeypatch, options):
    made, allocate = [], buffers.pageable
    monkeypatch.setattr(buffers, "pageable", lambda size: made.append(size) or allocate(size))
    gc.disable()  # A reference cycle would hold buffers until the collector ran.
    try:
        for _ in Stream(plain[1], batch_size=8, passes=20, prefetch_batches=3, **options):
            pass
    finally:
        gc.enable()
    assert 0 < len(made) <= 2 * 14  # Two for each of 140 batches, if none came back.


@pytest.mark.parametrize("encoding", ["lz4"])
@pytest.mark.parametrize("damage", DAMAGE_ERRORS)
def test_a_damaged_lz4_shard_fails_at_its_own_batch(broken, damage):
    ds, _, shard = broken
    DAMAGE_ERRORS[damage](shard)
    with Stream(ds, **IN_ORDER) as stream:
        next(stream), next(stream)
        with pytest.raises(WxError, match=rf"c\.1\.0\.0\.0: .*{damage}"):
            next(stream)
