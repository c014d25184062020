"""Which reads come from the disk, and which stay in the page cache, as the system counts them."""

import os
import resource
import sys
import threading

import numpy as np
import pytest
from archives import Site, frames_at, weather

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.frames import shards
from wx_training import Stream
from wx_training.bench import limits
from wx_training.stream.loading.threads import TaskGroup, WorkerThreads
from wx_training.stream.reading import access

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads directly")

TRUTH = weather(steps=16, channels="ab", shape=(128, 128))
APART = {"start_hours": [0, 12]}  # Windows that share no frame.


@pytest.fixture(scope="module", params=["float32", "compact"])
def ds(request, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("cold"))
    if not (access._is_on_linux_disk(site.config) and access._takes_direct_reads(site.config)):
        pytest.skip("the temporary folder is not on a local Linux disk")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "MAX_STEPS", 2)
        built = site.built(TRUTH, encoding=request.param)
    with Stream(built, batch_size=1, backend="numpy") as stream:  # Left open, it would read on.
        next(stream)  # Loads the kernel, which reads files too.
    return built


def shard_paths(ds):
    return sorted(artifacts_of(ds).store.shard_folder.local_path.glob("c.*"))


def shares_from_disk(ds, passes, *, evict=True, **options):
    """For each of some passes, how much came from the disk, as a share of the shards' size."""
    if evict:
        limits.evict(shard_paths(ds))
    size = sum(path.stat().st_size for path in shard_paths(ds))
    shares = []
    with Stream(ds, batch_size=1, backend="numpy", normalize=False, passes=1, **options) as stream:
        start = stream.state_dict()
        for _ in range(passes):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
            stream.load_state_dict(start)
            batches = list(stream)
            shares.append(
                512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before) / size
            )
            for batch in batches:
                np.testing.assert_array_equal(batch.targets, frames_at(TRUTH, batch.times[:, 1:]))
    return pytest.approx(shares, abs=0.2)


def test_overlapping_windows_are_warm_after_one_read(ds):
    assert shares_from_disk(ds, 2) == [1, 0]


def test_frames_that_a_pass_reads_once_are_kept_from_the_second_pass(ds):
    assert shares_from_disk(ds, 3, **APART) == [1, 1, 0]
    assert shares_from_disk(ds, 1, evict=False, **APART) == [0]


def test_the_users_wish_prevails(ds):
    assert shares_from_disk(ds, 2, direct_io=False, **APART) == [1, 0]
    assert shares_from_disk(ds, 1, evict=False, direct_io=True, **APART) == [1]


@pytest.mark.parametrize(("memory", "from_disk"), [(0.7, 0.5), (0.05, 1)])
def test_as_much_is_kept_as_fits_in_memory(ds, monkeypatch, memory, from_disk):
    size = sum(path.stat().st_size for path in shard_paths(ds))
    monkeypatch.setattr(access, "usable_memory", lambda: memory * size)
    assert shares_from_disk(ds, 4, **APART) == [1, 1, from_disk, from_disk]


def test_a_cold_shard_that_is_cut_short_is_an_error(site):
    ds = site.built(TRUTH[:2])
    (shard,) = shard_paths(ds)
    os.truncate(shard, 200_000)
    limits.evict([shard])
    with pytest.raises(WxError, match="cut short at chunk 1"):
        next(Stream(ds, batch_size=1, backend="numpy"))


def test_spare_threads_work_only_after_a_read_from_the_disk(ds):
    threads = WorkerThreads(1, spare=1)

    def names_of_threads(tasks):
        names = set()
        noting = [
            lambda _, task=task: (task(), names.add(threading.current_thread())) for task in tasks
        ]
        return threads.submit(lambda: TaskGroup(noting, lambda: names)).take_result(30)

    assert len(names_of_threads([os.sched_yield] * 20)) == 1
    limits.evict(shard_paths(ds))
    both = threading.Barrier(2, timeout=20)
    assert len(names_of_threads([shard_paths(ds)[0].read_bytes, both.wait, both.wait])) == 2
    threads.stop(10)
