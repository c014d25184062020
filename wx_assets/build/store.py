"""`zarr_store`: the source's values as one sharded Zarr array, versioned by what they are."""

import io
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.assemble import Assembly, assemble
from wx_assets.build.fingerprints import SourceFile
from wx_assets.build.missing import merge_masks
from wx_assets.build.origins import Origins
from wx_assets.build.outcome import Outcome
from wx_assets.build.plan import ShardTask, plan
from wx_assets.build.shards import ALGORITHM, Shard, ShardMaker
from wx_assets.build.static import Static, read_static
from wx_assets.build.survey import DECODING, survey
from wx_assets.build.workers import run_all
from wx_assets.build.zarr_metadata import write_metadata
from wx_assets.catalog.cache import Cache
from wx_assets.catalog.pool import Pool
from wx_assets.config.schema import DatasetConfig
from wx_training.artifacts.files import atomic_write
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import Artifact, array_digest, digest, publish
from wx_training.artifacts.shards import ShardLayout, shard_name
from wx_training.artifacts.store import AXES, MAPS, PACKING, ZARR, segment_name
from wx_training.progress import progress

_SEGMENT_ROWS = 1 << 16


def build_store(
    folder: DatasetFolder, config: DatasetConfig, fingerprints: str, files: Sequence[SourceFile]
) -> tuple[Outcome, Origins]:
    shelf, built = folder.shelf("zarr_store"), Cache(folder, "stores")
    key = [DECODING, ALGORITHM, fingerprints, config.channels, config.encoding]
    if stored := built.get(key):
        origins = Origins.model_validate_json(stored)
        if artifact := Artifact.find(shelf / origins.store):
            return Outcome(artifact, reused=True, warnings=origins.notes), origins

    found = survey(folder, files)
    assembly = assemble(found, config.channels)
    layout = ShardLayout.choose(len(assembly.channels), *assembly.grid.shape, config.encoding)
    static = read_static(found.static, assembly.grid)
    tasks = plan(assembly, layout)
    shards = _make_shards(ShardMaker(folder, layout, assembly.grid, distrust=False), tasks, layout)
    identity = _identity(assembly, config.encoding, shards, static)
    spent = list(shards)
    if (path := shelf / digest(identity)).exists() and not Artifact.find(path):
        # The store is damaged, and its shards are the pool's own files.
        maker = ShardMaker(folder, layout, assembly.grid, distrust=True)
        spent += _make_shards(maker, tasks, layout)
    artifact, reused = publish(
        shelf, identity, partial(_write, Pool(folder), assembly, layout, shards, static)
    )
    origins = Origins.of(artifact.version, assembly, found.notes + static.notes)
    built.put(key, origins.model_dump_json().encode())
    read, written = sum(s.bytes_read for s in spent), sum(s.bytes_written for s in spent)
    return Outcome(artifact, reused, read, written, origins.notes), origins


def _make_shards(maker: ShardMaker, tasks: list[ShardTask], layout: ShardLayout) -> list[Shard]:
    def make(task: ShardTask) -> Shard:
        shard = maker.make(task)
        advance(layout.file_size(task.steps))
        return shard

    total = sum(layout.file_size(task.steps) for task in tasks)
    with progress("Writing the store", total, in_bytes=True) as advance:
        return run_all(make, tasks)


def _identity(
    assembly: Assembly, encoding: str, shards: list[Shard], static: Static
) -> dict[str, Any]:
    return {
        "kind": "zarr_store",
        "algorithm": ALGORITHM,
        "encoding": encoding,
        "channels": assembly.channels,
        "calendar": assembly.times.calendar,
        "times": array_digest(assembly.times.seconds),
        "grid": array_digest(assembly.grid.lat, assembly.grid.lon),
        "values": array_digest(_column(shards, "hash")),
        "static": {"names": static.names, "values": array_digest(static.values)},
    }


def _write(
    pool: Pool,
    assembly: Assembly,
    layout: ShardLayout,
    shards: list[Shard],
    static: Static,
    staging: Path,
) -> dict[str, Any]:
    grid, packing, details = assembly.grid, {}, {}
    if layout.is_packed:
        packing = {name: _column(shards, name) for name in ("scale", "offset")}
        np.savez(staging / PACKING, allow_pickle=False, **packing)
        details["largest_error"] = _column(shards, "error").max(0).tolist()
    write_metadata(staging / ZARR, assembly, layout, static, packing)
    np.savez(staging / AXES, time=assembly.times.seconds, lat=grid.lat, lon=grid.lon)
    missing = merge_masks((shard.missing for shard in shards), layout.frame_shape)
    np.savez_compressed(staging / MAPS, static=static.values, missing=missing)
    for number, shard in enumerate(shards):
        pool.link(shard.name, staging / ZARR / layout.array_name / shard_name(number))
    per_segment = max(_SEGMENT_ROWS // (layout.steps * layout.channels), 1)
    starts = range(0, len(shards), per_segment)
    for number, start in enumerate(starts):
        name = _pool_segment(pool, shards[start : start + per_segment])
        pool.link(name, staging / segment_name(number))
    return {
        "layout": asdict(layout),
        "steps": len(assembly.times),
        "shards": len(shards),
        "segments": len(starts),
        **details,
    }


def _column(shards: list[Shard], name: str) -> NDArray[Any]:
    return np.concatenate([shard.rows[name] for shard in shards])


def _pool_segment(pool: Pool, shards: list[Shard]) -> str:
    rows = np.concatenate([shard.rows for shard in shards])
    content = io.BytesIO()
    np.savez(content, rows=rows)
    name = array_digest(np.frombuffer(content.getbuffer(), np.uint8))
    path = pool.path(name)
    if not path.exists() or path.read_bytes() != content.getbuffer():
        with atomic_write(path) as file:
            file.write(content.getbuffer())
    return name
