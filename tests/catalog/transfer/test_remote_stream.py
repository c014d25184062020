"""Streaming from a pushed catalog: reading ahead, and the cache on a local disk."""

import gc
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from archives import Site, weather
from point_archives import built_on_points, point_weather
from test_push_and_pull import SHARD_BYTES, push, shards_in

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.frames import shards
from wx_training import Stream, WxError, open_dataset

pytestmark = pytest.mark.integration


def batches(ds, count=None, **options):
    options = {"batch_size": 4, "passes": 1, "backend": "numpy"} | options
    with Stream(ds, **options) as stream:
        return [(batch.inputs.copy(), batch.targets.copy()) for batch in islice(stream, count)]


def shard_requests(cloud):
    names = {path.name for path in shards_in(cloud.bucket)}
    return [path for path in cloud.asked if path.rpartition("/")[2] in names]


def bytes_in(folder):
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({status.st_ino: status.st_size for status in files}.values())


@pytest.fixture
def pushed(grown, cloud):
    push(grown.catalog, "gs://b/c", version="old")
    push(grown.catalog, "gs://b/c")
    cloud.asked.clear()
    return f"{cloud.web}/c"


@pytest.mark.parametrize("encoding", ["float32", "int16", "lz4", "compact", "points"])
def test_every_store_streams_as_it_does_locally(cloud, tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(shards, "MAX_STEPS", 7)
    site = Site(tmp_path / "site")
    if encoding == "points":
        local = built_on_points(site, point_weather())
    else:
        if encoding != "lz4":  # A chunk for each channel, as on a large grid.
            monkeypatch.setattr(shards, "LARGE_FIELD_BYTES", 1)
        local = site.built(np.round(weather() * 4) / 4, encoding=encoding)
    push(site.catalog, "gs://b/c")
    options = {"channels": local.channels[::-2], "history": 2, "differences": True}
    for cache in (None, tmp_path / "cache"):
        ds = pickle.loads(pickle.dumps(open_dataset("gs://b/c", "era5", cache=cache)))
        np.testing.assert_equal(batches(ds, **options), batches(local, **options))
        np.testing.assert_array_equal(ds.to_xarray(), local.to_xarray())


def test_neighbouring_frames_share_a_request_and_xarray_is_lazy(grown, cloud, pushed):
    ds = open_dataset(pushed, "era5", "old")
    values = ds.to_xarray()
    assert not shard_requests(cloud)
    np.testing.assert_array_equal(values[[14, 12, 13, 13]], grown.truth[[14, 12, 13, 13]])
    assert len(shard_requests(cloud)) == 1
    cloud.asked.clear()
    batches(ds, shuffle=False, batch_size=13)  # Three batches, each over two shards.
    assert len(shard_requests(cloud)) == 6


def test_what_is_asked_for_ahead_is_fetched_once_and_then_let_go(grown, cloud, pushed):
    store = artifacts_of(open_dataset(pushed, "era5", "old")).store
    order = np.random.default_rng(0).permutation(20) * 2
    reach = store.read_ahead(lambda step: [(order[step : step + 1], [0])], 0, 20, 1)
    for step in range(20):
        reach(step)
        np.testing.assert_array_equal(
            store.read([order[step]], [0]), grown.truth[[order[step]], :1]
        )
        if step == 4:
            assert len(reach.__self__.asked) == 17  # This batch, the one before, and all to come.
    assert len(shard_requests(cloud)) == 20
    assert len(reach.__self__.asked) == 2


def test_a_second_pass_makes_no_request_and_versions_share_shards(grown, cloud, pushed, tmp_path):
    cache = tmp_path / "cache"

    def rank(number):
        ds = open_dataset(pushed, "era5", "old", cache=cache)
        return batches(ds, rank=number, world_size=2)

    with ThreadPoolExecutor() as threads:
        ranks = list(threads.map(rank, range(2)))
    np.testing.assert_equal(ranks[1], batches(grown.old, rank=1, world_size=2))
    assert len(shard_requests(cloud)) == 4

    cloud.asked.clear()
    again = open_dataset(f"{pushed}?token=new", "era5", grown.old.version, cache=cache)
    np.testing.assert_equal(batches(again), batches(grown.old))
    assert again.stats.identical(grown.old.stats)
    assert not cloud.asked
    np.testing.assert_equal(batches(open_dataset(pushed, "era5", cache=cache)), batches(grown.new))
    assert not shard_requests(cloud)


def test_damage_in_a_cache_is_fetched_again(grown, cloud, pushed, tmp_path):
    batches(open_dataset(pushed, "era5", cache=tmp_path / "cache"))
    for number, path in enumerate(sorted((tmp_path / "cache").rglob("*.*"))):
        if path.is_file():
            content = path.read_bytes()
            path.write_bytes(content[::-1] if number % 2 else content[:100])
    ds = open_dataset(pushed, "era5", cache=tmp_path / "cache")
    np.testing.assert_equal(batches(ds), batches(grown.new))
    assert len(shard_requests(cloud)) == 8


def test_damage_at_the_source_is_never_cached(cloud, pushed, tmp_path):
    for shard in shards_in(cloud.bucket):
        shard.write_bytes(bytes(100) + shard.read_bytes()[100:])
    with pytest.raises(WxError, match="/pool/.*chunk 0 of this shard fails its checksum"):
        batches(open_dataset(pushed, "era5", cache=tmp_path / "cache"))
    assert not list((tmp_path / "cache").rglob("fields/c.[0-3].*"))


def test_a_cache_keeps_to_its_limit(grown, cloud, pushed, tmp_path):
    cache = tmp_path / "cache"
    (cache / "mine").mkdir(parents=True)
    open_dataset(pushed, "era5", cache=cache)
    limit = bytes_in(cache) + 2 * SHARD_BYTES + 5000
    ds = open_dataset(pushed, "era5", cache=cache, cache_limit=limit)
    with pytest.warns(UserWarning, match="is full. Raise `cache_limit`"):
        np.testing.assert_equal(batches(ds, passes=2), batches(grown.new, passes=2))
    assert limit - SHARD_BYTES < bytes_in(cache) <= limit

    del ds  # Its shards make way for those of a dataset that is open.
    gc.collect()
    other = Site(tmp_path / "other")
    local = other.built(grown.truth[:20] + 1)
    push(other.catalog, "gs://b/other")
    with warnings.catch_warnings(action="error", category=UserWarning):
        ds = open_dataset(f"{cloud.web}/other", "era5", cache=cache, cache_limit=limit)
        np.testing.assert_equal(batches(ds), batches(local))
    assert bytes_in(cache) <= limit
    assert (cache / "mine").exists()


def test_mistakes_with_a_cache(grown, pushed, tmp_path):
    for catalog, options, message in [
        (pushed, {"cache_limit": "1GB"}, "needs `cache`"),
        (pushed, {"cache": tmp_path, "cache_limit": "much"}, "such as '500GB'"),
        (pushed, {"cache": tmp_path, "cache_limit": "1kB"}, "statistics alone"),
        (pushed, {"cache": "gs://b/cache"}, "on a local disk"),
        (grown.catalog, {"cache": tmp_path}, "is for a catalog at a URL"),
    ]:
        with pytest.raises(WxError, match=message):
            open_dataset(catalog, "era5", **options)


def test_servers_without_ranges_or_with_redirects(grown, cloud, pushed):
    cloud.plain = True
    np.testing.assert_equal(batches(open_dataset(pushed, "era5"), 3), batches(grown.new, 3))
    cloud.plain = False

    def redirect(request):
        if request.path.startswith("/moved"):
            return 302, b"", {"Location": request.path.replace("/moved", "/b")}
        return None

    cloud.answers = redirect
    moved = open_dataset(f"{cloud.address}/moved/c", "era5")
    np.testing.assert_equal(batches(moved, 3), batches(grown.new, 3))
