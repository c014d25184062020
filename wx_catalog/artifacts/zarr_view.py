"""Plain Zarr for a store that has too many shards to link them in every version.

Zarr wants a name for each shard in the array's own folder. wx reads such a store from the pool, and
makes those names only for a version whose Zarr another tool asks for. That folder is a *view*: it
holds no values of its own, and may be deleted at any time.
"""

import shutil
from pathlib import Path

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.store import ZARR, ZARR_METADATA
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.atomic import explaining_write_faults, remove_tree, sync, temporary_beside


def views_of(folder: DatasetFolder) -> Path:
    """The folder that holds a dataset's views, each under its store's version."""
    return folder.results.path / "views"


def remove_views(folder: DatasetFolder) -> None:
    """Call this before a damaged shard is replaced, as a view's hard link would keep the damage."""
    if views_of(folder).exists():
        remove_tree(views_of(folder))


def zarr_view(folder: DatasetFolder, store: Artifact) -> Path:
    """The Zarr of a local store with unlinked shards, made if need be, whole or not at all."""
    view = views_of(folder) / store.version
    if not view.exists():
        staging = temporary_beside(view)
        try:
            with explaining_write_faults(view):
                _link_all(store, Pool(folder), staging / ZARR)
                _put_in_place(staging, view)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return view / ZARR


def _link_all(store: Artifact, pool: Pool, zarr: Path) -> None:
    for name in store.inventory.own:
        if name.startswith(f"{ZARR_METADATA}/"):
            copy = zarr / name.removeprefix(f"{ZARR_METADATA}/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(store.verified_path(name), copy)
            sync(copy)
    shards = store.inventory.unlinked
    assert shards is not None
    with progress("Linking shards", len(shards.sizes)) as advance:
        for name, (size, pool_name) in shards.entries():
            if pool.size(pool_name) != size:  # Zarr would read a missing one as NaN.
                raise store.read_error(pool.path(pool_name), "is missing or cut short")
            pool.link(pool_name, zarr.parent / name)
            advance(1)


def _put_in_place(staging: Path, view: Path) -> None:
    for folder in (staging, staging / ZARR, *(staging / ZARR).glob("*/")):
        sync(folder)
    try:
        staging.rename(view)
    except OSError:
        if not view.exists():  # Else another process has made it meanwhile.
            raise
