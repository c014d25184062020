"""`zarr_store`: the source's values as one sharded Zarr array, versioned by what they are."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wx_assets.build.assembly.assemble import Assembly, assemble
from wx_assets.build.assembly.overlaps import check_overlaps
from wx_assets.build.assembly.survey import survey
from wx_assets.build.fingerprints import SourceFile
from wx_assets.build.origins import Origins
from wx_assets.build.outcome import Outcome
from wx_assets.build.revisions import DECODING, SHARDS
from wx_assets.build.stage import Stage
from wx_assets.build.store.donor import remember_donor
from wx_assets.build.store.finished import Segment
from wx_assets.build.store.missing import mask_bits, merge_masks
from wx_assets.build.store.static import Static, read_static
from wx_assets.build.store.work import Work
from wx_assets.build.store.zarr_metadata import write_metadata
from wx_assets.build.table.rows import frame_hashes, segment_name, shards_in_segment
from wx_assets.catalog.cache import Cache
from wx_assets.catalog.pool import Pool
from wx_assets.config.schema import DatasetConfig
from wx_training.artifacts.manifest import Artifact, array_digest, digest, publish
from wx_training.artifacts.shards import shard_name
from wx_training.artifacts.store import AXES, MAPS, PACKING, ZARR


def built_store(
    cache: Cache, config: DatasetConfig, fingerprints: str
) -> tuple[Artifact, Origins] | None:
    """The store that these files and settings gave before, if it is still whole."""
    if stored := cache.get("stores", _key(config, fingerprints)):
        origins = Origins.model_validate_json(bytes(stored))
        if artifact := Artifact.find(cache.folder.shelf("zarr_store") / origins.store):
            return artifact, origins
    return None


def build_store(
    stage: Stage, fingerprints: str, files: Sequence[SourceFile], *, again: bool
) -> tuple[Outcome, Origins]:
    cache, config, workers = stage.cache, stage.config, stage.workers
    if not again and (built := built_store(cache, config, fingerprints)):
        return Outcome(built[0], reused=True, warnings=built[1].notes), built[1]
    found = survey(stage, files)
    assembly = assemble(found, config)
    compared = check_overlaps(stage, assembly.overlaps)
    static = read_static(found, config, assembly.grid, cache)
    work = Work(cache, assembly, config.encoding)
    segments = work.run(workers)
    shards = [name for segment in segments for name in segment.order]
    links = {
        **{f"{ZARR}/{work.layout.array_name}/{shard_name(n)}": s for n, s in enumerate(shards)},
        **{segment_name(n): segment.table for n, segment in enumerate(segments)},
    }
    identity = {
        "kind": "zarr_store",
        "algorithm": SHARDS,
        "encoding": config.encoding,
        "channels": assembly.channels,
        "calendar": assembly.times.calendar,
        "times": array_digest(assembly.times.seconds),
        "grid": assembly.grid.digest,
        "values": digest(shards, 32),  # A shard's name hashes its values.
        "static": {"names": static.names, "values": array_digest(static.values)},
    }
    write = partial(_write, Pool(cache.folder), assembly, work, segments, static, links)
    artifact, reused = publish(cache.folder.shelf("zarr_store"), identity, write, links)
    notes = found.notes + assembly.notes + static.notes
    origins = Origins.of(artifact.version, assembly, static.files, notes)
    remember_donor(cache, artifact, assembly)
    cache.put("stores", _key(config, fingerprints), origins.model_dump_json().encode())
    cache.keep_for(artifact)
    spent = compared + work.bytes_read, work.bytes_written
    return Outcome(artifact, reused, *spent, warnings=origins.notes), origins


def _key(config: DatasetConfig, fingerprints: str) -> list[Any]:
    return [DECODING, SHARDS, fingerprints, config.selection_settings(), config.encoding]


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
