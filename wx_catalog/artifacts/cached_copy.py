"""Filling an artifact's copy in a cache, so that opening and reading it again need no request."""

from contextlib import suppress
from pathlib import Path

from wx_catalog.artifacts.inventory import Inventory
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import ZARR
from wx_catalog.errors import WxError
from wx_catalog.remote.disk_cache import DiskCache
from wx_catalog.storage.threads import request_threads


def complete_copy(artifact: Artifact, cache: DiskCache) -> None:
    """Fetch all that wx reads of an artifact but its shards, within the cache's limit."""
    _link_shards_of_other_versions(artifact)
    absent = {}
    for name, (size, _) in artifact.inventory.own.items():
        if not name.startswith(ZARR) and not (artifact.path / name).exists():
            absent[name] = size
    cache.make_room(sum(absent.values()))
    list(request_threads().map(artifact.local_copy, absent))


def _link_shards_of_other_versions(store: Artifact) -> None:
    """Take the shards that were fetched for another version of the dataset, by hard links."""
    absent: dict[str, list[Path]] = {}
    for name, (_, pool_name) in store.inventory.pooled.items():
        if name.startswith(ZARR) and not (store.path / name).exists():
            absent.setdefault(pool_name, []).append(store.path / name)
    for other in store.path.parent.iterdir():
        if not absent:
            return
        with suppress(WxError):
            for name, (_, pool_name) in Inventory.read(other).pooled.items():
                if pool_name in absent and _is_inside(name) and (other / name).exists():
                    _link(other / name, absent.pop(pool_name))


def _is_inside(name: str) -> bool:
    """Another version's inventory may have been refused after it was fetched."""
    return name.startswith(ZARR) and ".." not in name


def _link(shard: Path, places: list[Path]) -> None:
    for place in places:
        with suppress(OSError):  # It is then fetched, if it is not there by now.
            place.parent.mkdir(parents=True, exist_ok=True)
            place.hardlink_to(shard)
