"""`zarr_store`: the source's values as one sharded Zarr array, versioned by what they are."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.assemble import Assembly, assemble
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.assembly.overlaps import check_overlaps
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.revisions import DECODING, SHARDS
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import take_inventory
from wx_assets.pipeline.store.missing import mask_bits, merge_masks
from wx_assets.pipeline.store.pending_shards import Work
from wx_assets.pipeline.store.previous_store import remember_store
from wx_assets.pipeline.store.shard_cache import Segment
from wx_assets.pipeline.store.static import Static, read_static
from wx_assets.pipeline.store.zarr_metadata import write_metadata
from wx_catalog.artifacts.manifest import Artifact, publish
from wx_catalog.artifacts.store import AXES, MAPS, PACKING, ZARR
from wx_catalog.artifacts.table import frame_hashes, segment_name, shards_in_segment
from wx_catalog.frames.shards import shard_name
from wx_catalog.hashing import array_digest, digest
from wx_catalog.reuse.cache import Cache
from wx_catalog.reuse.pool import Pool


def built_store(
    cache: Cache, selection: Selection, encoding: str, fingerprints: str
) -> tuple[Artifact, Origins] | None:
    """The store that these files and settings gave before, if it is still whole."""
    if stored := cache.get("stores", _key(selection, encoding, fingerprints)):
        origins = Origins.model_validate_json(bytes(stored))
        if artifact := Artifact.find(cache.folder.artifact_dir("zarr_store") / origins.store):
            return artifact, origins
    return None


def build_store(
    context: BuildContext,
    fingerprints: str,
    files: Sequence[SourceFile],
    selection: Selection,
    encoding: str,
    *,
    again: bool,
) -> tuple[StageResult, Origins]:
    cache, workers = context.cache, context.workers
    if not again and (built := built_store(cache, selection, encoding, fingerprints)):
        return StageResult(built[0], reused=True, warnings=built[1].notes), built[1]
    found = take_inventory(context, files, selection)
    assembly = assemble(found, selection)
    compared = check_overlaps(context, assembly.overlaps)
    static = read_static(found, selection, assembly.grid, cache)
    work = Work(cache, assembly, encoding)
    segments = work.run(workers)
    shards = [name for segment in segments for name in segment.order]
    links = {
        **{f"{ZARR}/{work.layout.array_name}/{shard_name(n)}": s for n, s in enumerate(shards)},
        **{segment_name(n): segment.table for n, segment in enumerate(segments)},
    }
    identity = {
        "kind": "zarr_store",
        "algorithm": SHARDS,
        "encoding": encoding,
        "channels": assembly.channels,
        "calendar": assembly.times.calendar,
        "times": array_digest(assembly.times.seconds),
        "grid": assembly.grid.digest,
        "values": digest(shards, 32),  # A shard's name hashes its values.
        "static": {"names": static.names, "values": array_digest(static.values)},
    }
    write = partial(_write, Pool(cache.folder), assembly, work, segments, static, links)
    artifact, reused = publish(cache.folder.artifact_dir("zarr_store"), identity, write, links)
    notes = found.notes + assembly.notes + static.notes
    origins = Origins.of(artifact.version, assembly, static.files, notes)
    remember_store(cache, artifact, assembly)
    cache.put("stores", _key(selection, encoding, fingerprints), origins.model_dump_json().encode())
    cache.keep_for(artifact)
    spent = compared + work.bytes_read, work.bytes_written
    return StageResult(artifact, reused, *spent, warnings=origins.notes), origins


def _key(selection: Selection, encoding: str, fingerprints: str) -> list[Any]:
    return [DECODING, SHARDS, fingerprints, selection.selection_settings(), encoding]


def _write(
    pool: Pool,
    assembly: Assembly,
    work: Work,
    segments: list[Segment],
    static: Static,
    links: dict[str, str],
    staging: Path,
) -> dict[str, Any]:
    layout, grid, details = work.layout, assembly.grid, {}
    hashes = []
    columns = {name: list[Any]() for name in ("scale", "offset", "error") if layout.is_packed}
    for rows in map(work.finished.rows, segments):
        hashes.append(frame_hashes(rows))
        for name, column in columns.items():
            column.append(rows[name].astype(np.float32))
    packing = {name: np.concatenate(column) for name, column in columns.items()}
    if layout.is_packed:
        details["largest_error"] = packing.pop("error").max(0).tolist()
        np.savez(staging / PACKING, allow_pickle=False, **packing)
    write_metadata(staging / ZARR, assembly, layout, static, packing)
    seconds = assembly.times.seconds
    np.savez(staging / AXES, time=seconds, lat=grid.lat, lon=grid.lon, hash=np.concatenate(hashes))
    missing = mask_bits(merge_masks(segment.mask for segment in segments))
    np.savez_compressed(staging / MAPS, static=static.values, missing=missing)
    for place, name in links.items():
        pool.link(name, staging / place)
    return {
        "layout": asdict(layout),
        "steps": len(seconds),
        "shards": len(links) - len(segments),
        "segment_steps": shards_in_segment(layout) * layout.steps,
        **details,
    }
