"""The stage `zarr_store`: the sources' values as one sharded Zarr array.

It lists what the files hold, assembles one time axis and one list of channels from that, writes the
shards that the pool lacks, and publishes an artifact that links to them. The version hashes the
values, so it does not depend on how files divide them or on what was built before.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.config.selection import Selection
from wx_assets.formulas.entries import REVISION as FORMULAS
from wx_assets.pipeline.assembly.assemble import Assembly, assemble
from wx_assets.pipeline.assembly.omissions import (
    Omission,
    new_omission_warnings,
    omission_warnings,
    omitted_files,
)
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.assembly.overlaps import check_overlaps
from wx_assets.pipeline.assembly.referred import referred_hashes
from wx_assets.pipeline.assembly.unmatched_selection import unmatched_selection_warnings
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.revisions import DECODING, DESCRIBING, SHARDS
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import take_inventory
from wx_assets.pipeline.inventory.store_growth import stores_grown_past_period
from wx_assets.pipeline.inventory.unmatched_options import source_warnings
from wx_assets.pipeline.store.missing import mask_bits, merge_masks
from wx_assets.pipeline.store.pending_shards import PendingShards
from wx_assets.pipeline.store.previous_store import remember_store
from wx_assets.pipeline.store.shard_cache import Segment, ShardCache
from wx_assets.pipeline.store.static_recipes import StaticFields, read_static
from wx_assets.pipeline.store.zarr_metadata import write_metadata
from wx_catalog.artifacts.inventory import UnlinkedShards
from wx_catalog.artifacts.manifest import Artifact, publish
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.store import AXES, MAPS, PACKING, ZARR, ZARR_METADATA, shard_path
from wx_catalog.artifacts.table import frame_hashes, segment_name, shards_in_segment
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.hashing import array_digest, digest
from wx_catalog.regridding import REVISION as WEIGHTS
from wx_catalog.reuse.cache import Cache

# Each version of a larger store would add too many names to a file system. See `zarr_view.py`.
MOST_LINKED_SHARDS = 1024
_OMITTED = "omitted files"  # Ends the key of the cache entry that lists them.


def build_store(
    context: BuildContext,
    project: LoadedProject,
    fingerprints: str,
    files: Sequence[SourceFile],
    selection: DatasetConfig,
    *,
    refill_pool: bool,
) -> tuple[StageResult, Origins]:
    """Make the store of these files, or find it. Also returns which file gave which frames.

    `fingerprints` is the version of the files' `file_fingerprints`. With `refill_pool`, as in a
    repair, the shards that the pool lacks are written even if the store seems whole.
    """
    cache = context.cache
    encoding = selection.encoding
    key = _cache_key(project, selection, fingerprints)

    def with_warnings(
        result: StageResult, origins: Origins, omitted: dict[str, Omission]
    ) -> tuple[StageResult, Origins]:
        if refill_pool:  # It may have only some of the files.
            return replace(result, warnings=origins.notes), origins
        news = _newly_omitted(omitted, files, selection, cache)
        warnings = origins.notes + source_warnings(selection.source, files, selection) + news
        return replace(result, warnings=warnings, news=news), origins

    existing = None if refill_pool else _found_under(key, cache)
    if existing:
        artifact, origins = existing
        omitted = cache.get_json("stores", [*key, _OMITTED]) or {}
        return with_warnings(StageResult(artifact, reused=True), origins, omitted)

    inventory = take_inventory(context, files, selection)
    assembly = assemble(inventory, selection, project)
    bytes_compared = check_overlaps(context, assembly.overlaps)
    static = read_static(assembly, cache)
    pending = PendingShards(cache, assembly, encoding, checks_pool=refill_pool)
    written = pending.write(context.workers, selection.stats)

    contents = _StoreContents(
        assembly, static, pending.layout, written.segments, pending.shard_cache, Pool(cache.folder)
    )
    artifact, reused = publish(
        cache.folder.artifact_dir("zarr_store"),
        contents.identity(encoding),
        contents.write,
        contents.links(),
        contents.unlinked,
    )

    notes = inventory.notes + assembly.notes + static.notes + inventory.unmatched
    notes += unmatched_selection_warnings(inventory, selection, assembly, static.names)
    notes += omission_warnings(inventory, selection, assembly)
    origins = Origins.of(
        artifact.version, assembly, static.files, notes, static.corrections, static.recipes
    )
    remember_store(cache, artifact, assembly, pending.keys)
    omitted = omitted_files(inventory, selection, assembly, static.files)
    if omitted:
        cache.put_json("stores", [*key, _OMITTED], omitted)
    cache.put("stores", key, origins.model_dump_json().encode())
    cache.keep_for(artifact)
    result = StageResult(
        artifact,
        reused,
        source_bytes_read=bytes_compared + written.bytes_read + context.take_bytes_fetched(),
        pool_bytes_written=written.bytes_written,
    )
    return with_warnings(result, origins, omitted)


def find_built_store(
    cache: Cache, project: LoadedProject, config: DatasetConfig, fingerprints: str
) -> tuple[Artifact, Origins] | None:
    """Find the store that these files and settings gave before, if it is still whole."""
    return _found_under(_cache_key(project, config, fingerprints), cache)


def _found_under(key: list[Any], cache: Cache) -> tuple[Artifact, Origins] | None:
    cached = cache.get("stores", key)
    if not cached:
        return None
    try:
        origins = Origins.model_validate_json(bytes(cached))
    except ValueError:  # Another wx wrote it, in another form.
        return None
    artifact = Artifact.find(cache.folder.artifact_dir("zarr_store") / origins.store)
    return (artifact, origins) if artifact else None


def _newly_omitted(
    omitted: dict[str, Omission], files: Sequence[SourceFile], selection: Selection, cache: Cache
) -> list[str]:
    """Warnings of new data that is left out. A store that has grown counts as a changed file."""
    grown = stores_grown_past_period(cache.folder, files, selection)
    partly_omitted: dict[str, Omission] = dict.fromkeys(grown, "partly after")
    files = [replace(file, hash="") if file.label in grown else file for file in files]
    return new_omission_warnings(partly_omitted | omitted, files, cache.folder)


def _cache_key(project: LoadedProject, config: DatasetConfig, fingerprints: str) -> list[Any]:
    revisions = [DESCRIBING, DECODING, SHARDS]
    key = [*revisions, fingerprints, config.selection_settings(), config.encoding]
    if config.derive or config.regrid:
        key += [FORMULAS, WEIGHTS, referred_hashes(project, config)]
    return key


@dataclass(frozen=True)
class _StoreContents:
    """All that goes into the artifact, once its shards and its table are in the pool."""

    assembly: Assembly
    static: StaticFields
    layout: ShardLayout
    segments: list[Segment]
    shard_cache: ShardCache
    pool: Pool

    def identity(self, encoding: str) -> dict[str, Any]:
        """What the store's version hashes."""
        return {
            "kind": "zarr_store",
            "algorithm": SHARDS,
            "encoding": encoding,
            "channels": self.assembly.channels,
            "calendar": self.assembly.times.calendar,
            "times": array_digest(self.assembly.times.seconds),
            "grid": self.assembly.grid.digest,
            "values": digest(self._shards(), 32),  # A shard's name hashes its values.
            "static": {"names": self.static.names, "values": array_digest(self.static.values)},
        }

    @cached_property
    def unlinked(self) -> UnlinkedShards | None:
        """The list of its shards, if they are too many to link."""
        names = self._shards()
        if len(names) <= MOST_LINKED_SHARDS:
            return None
        before, _, after = shard_path(self.layout, 0).partition("/c.0")
        sizes = [size for segment in self.segments for size in segment.sizes]
        return UnlinkedShards(f"{before}/c.", after, "".join(names), sizes)

    def links(self) -> dict[str, str]:
        """For each path in the artifact that is a link, the name of its file in the pool."""
        links = {}
        for number, name in enumerate([] if self.unlinked else self._shards()):
            links[shard_path(self.layout, number)] = name
        for number, segment in enumerate(self.segments):
            links[segment_name(number)] = segment.table
        return links

    def write(self, staging: Path) -> dict[str, Any]:
        """Fill the artifact's folder, and return the details for its manifest."""
        layout = self.layout
        grid = self.assembly.grid
        seconds = self.assembly.times.seconds
        details = {
            "layout": layout.to_record(),
            "steps": len(seconds),
            "shards": len(self._shards()),
            "segment_steps": shards_in_segment(layout) * layout.steps,
        }
        hashes, packing = self._read_table()
        if layout.encoder.is_lossy:
            details["largest_error"] = packing.pop("error").max(0).astype(np.float32).tolist()
            np.savez(staging / PACKING, allow_pickle=False, **packing)
        zarr = staging / (ZARR_METADATA if self.unlinked else ZARR)
        write_metadata(zarr, self.assembly, layout, self.static, packing)
        np.savez(staging / AXES, allow_pickle=False, time=seconds, **grid.to_arrays(), hash=hashes)
        missing = mask_bits(merge_masks(segment.mask for segment in self.segments))
        np.savez_compressed(staging / MAPS, static=self.static.values, missing=missing)
        for path, name in self.links().items():
            self.pool.link(name, staging / path)
        return details

    def _shards(self) -> list[str]:
        """The shards' names in the pool, in order of time."""
        names = []
        for segment in self.segments:
            names += segment.shards
        return names

    def _read_table(self) -> tuple[NDArray[np.uint64], dict[str, NDArray[Any]]]:
        """Each frame's hash, and the encoding's Zarr columns and error, each (time, channel)."""
        encoding = self.layout.encoder
        names = (*encoding.zarr_columns, "error") if encoding.is_lossy else encoding.zarr_columns
        hashes = []
        columns: dict[str, list[NDArray[Any]]] = {name: [] for name in names}
        for segment in self.segments:
            rows = self.shard_cache.rows(segment)
            hashes.append(frame_hashes(rows))
            for name in names:
                columns[name].append(rows[name].copy())  # A view would keep all other columns.
        return np.concatenate(hashes), {name: np.concatenate(columns[name]) for name in names}
