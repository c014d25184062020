"""Planning the computed channels of a store: their keys, and the tasks that make the missing ones.

A channel that is regridded is computed ahead of its shard into scratch files, in tasks of a useful
size: one shard of a coarse grid may stand for many gigabytes of its sources. Any other is computed
in its shard, from the channels that are there already if it can be.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from pathlib import Path

import numpy as np

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.assembly.series import SourceSeries
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.recipes.keys import Keys, combined, key_of
from wx_assets.pipeline.recipes.recipe import Recipe, Seconds
from wx_assets.pipeline.recipes.steps import Regridded
from wx_assets.pipeline.recipes.tracing import keys_of, needs_of, steps_with_times
from wx_assets.pipeline.store.computation import BLOCK_BYTES, ChannelGroup, Computation, FixedInputs
from wx_assets.pipeline.store.computed_tile import ComputedTile
from wx_assets.pipeline.store.fixed_inputs import Parts, fixed_inputs
from wx_assets.pipeline.store.plan import Target, runs
from wx_assets.pipeline.store.previous_store import PreviousStore, ReusedFields
from wx_assets.pipeline.store.regriddings import Regriddings
from wx_assets.pipeline.store.spill import Tile, needs_spill, tiles_holding
from wx_assets.pipeline.store.static_recipes import read_static_inputs
from wx_assets.sources.model.spatial_subset import SpatialSubset
from wx_catalog.hashing import array_digest
from wx_catalog.reuse.cache import Cache
from wx_catalog.times import spans

_TASK_BYTES = 256 << 20  # Of source fields, for one scratch file.


@dataclass(frozen=True)
class MissingFields:
    """Consecutive frames of some computed channels, all in one shard, that no store has yet."""

    frames: slice  # Of the store.
    channels: tuple[int, ...]


class ComputedChannels:
    """The channels of a store that have recipes. Weights are made only once a task needs them."""

    def __init__(
        self, cache: Cache, assembly: Assembly, previous: PreviousStore, scratch: Path
    ) -> None:
        book = assembly.recipes
        self._channels = tuple(sorted(book.computed))
        self._names = assembly.channels
        self._previous = previous
        self._book = book
        self._times = assembly.times.seconds
        self._grid = assembly.grid
        self._scratch = scratch
        self._regriddings = Regriddings(cache, assembly.grid)
        self._static = read_static_inputs(book.computed.values(), book, self._regriddings)
        self._groups: dict[tuple[tuple[int, ...], bool], list[ChannelGroup]] = {}
        self._regridded = set()
        for channel, recipe in book.computed.items():
            for step in recipe.steps():
                if isinstance(step, Regridded):
                    self._regriddings.keep(step.weights)
                    self._regridded.add(channel)

    @cached_property
    def keys(self) -> Keys | None:
        """The key of each field, (frame, computed channel), or None if there is no such channel."""
        recipes = [self._book.computed[channel] for channel in self._channels]
        columns = [keys_of(recipe, self._times, self) for recipe in recipes]
        return np.stack(columns, axis=1) if columns else None

    def all_of(self, frames: slice) -> MissingFields:
        """Every computed field of these frames."""
        return MissingFields(frames, self._channels)

    def divide(
        self, frames: slice
    ) -> tuple[list[tuple[Target, ReusedFields]], list[MissingFields]]:
        """A shard's computed fields that the previous store has, and those that it lacks."""
        store = self._previous.store
        if self.keys is None:
            return [], []
        if store is None:
            return [], [self.all_of(frames)]
        channels_by_frames: dict[bytes, list[int]] = {}
        for channel, keys in zip(self._channels, self.keys[frames].T, strict=True):
            found = self._previous.frames_with(self._names[channel], self._times[frames], keys)
            channels_by_frames.setdefault(found.tobytes(), []).append(channel)
        reused = []
        missing = []
        for as_bytes, channels in channels_by_frames.items():
            found = np.frombuffer(as_bytes, np.int64)
            for first, last in spans(found < 0):
                span = slice(frames.start + first, frames.start + last + 1)
                missing.append(MissingFields(span, tuple(channels)))
            for (first, last), run in product(spans(found >= 0), runs(np.array(channels))):
                own = channels[run]
                held = [store.channels.index(self._names[channel]) for channel in own]
                into = Target(slice(first, last + 1), slice(own[0], own[-1] + 1))
                reused.append((into, ReusedFields(store.artifact.path, found[into.times], held)))
        return reused, missing

    def source_keys(self, channel: str, times: Seconds) -> Keys:
        """The key of a source channel at each of these times."""
        series = self._book.series[channel]
        of_sources = [
            int(each.field_key(each.channel_index(channel)), 16) for each in series.sources
        ]
        file_steps = series.per_time([source.steps for source in series.sources])
        keys = combined(
            np.array(of_sources, np.uint64)[series.source_index], file_steps.astype(np.uint64)
        )
        return keys[series.find(times)]

    def static_key(self, name: str, grid: str) -> Keys:
        """The key of a static field on a grid."""
        return key_of(array_digest(self._static[name, grid]))

    def source_bytes(self, missing: MissingFields, *, uses_shard: bool) -> int:
        """About how much must be read from the sources for these fields, as float32."""
        times = self._times[missing.frames]
        known = self._book.copied if uses_shard else {}
        times_by_channel: dict[str, set[int]] = {}
        for channel in missing.channels:
            is_in_shard = channel not in self._regridded
            for need in needs_of(self._book.computed[channel], times, known if is_in_shard else ()):
                times_by_channel.setdefault(need.channel, set()).update(need.times.tolist())
        return sum(
            len(times) * self._book.series[channel].sources[0].field_bytes
            for channel, times in times_by_channel.items()
        )

    def tasks(
        self, missing: MissingFields, *, uses_shard: bool
    ) -> Iterator[tuple[slice, Computation | ComputedTile]]:
        """The tasks that make these fields, each after its frames.

        With `uses_shard`, the shard's other channels are exact, and so may serve as inputs.
        """
        ahead = tuple(channel for channel in missing.channels if channel in self._regridded)
        in_shard = tuple(channel for channel in missing.channels if channel not in ahead)
        if in_shard:
            computation = self._computation(missing.frames, in_shard, uses_shard)
            if computation.tiles:
                ahead = missing.channels
            else:
                yield missing.frames, computation
        if ahead:
            yield from self._tiles_ahead(missing.frames, ahead)

    def _tiles_ahead(
        self, frames: slice, channels: tuple[int, ...]
    ) -> Iterator[tuple[slice, ComputedTile]]:
        first_frame = MissingFields(slice(frames.start, frames.start + 1), channels)
        frame_bytes = self.source_bytes(first_frame, uses_shard=False)
        steps = max(_TASK_BYTES // max(frame_bytes, 1), 1)
        for start in range(frames.start, frames.stop, steps):
            span = slice(start, min(start + steps, frames.stop))
            path = self._scratch / f"computed-{start}-{channels[0]}"
            computation = self._computation(span, channels, uses_shard=False)
            source_bytes = frame_bytes * (span.stop - span.start)
            yield span, ComputedTile(path, computation, self._grid.shape, source_bytes)

    def _computation(
        self, frames: slice, channels: tuple[int, ...], uses_shard: bool
    ) -> Computation:
        times = self._times[frames]
        known = self._book.copied if uses_shard else {}
        if (channels, uses_shard) not in self._groups:
            self._groups[channels, uses_shard] = self._grouped(channels, known)
        groups = self._groups[channels, uses_shard]

        needed_times: dict[SourceSeries, list[Seconds]] = {}
        for channel in channels:
            for need in needs_of(self._book.computed[channel], times, known):
                needed_times.setdefault(self._series[need.channel], []).append(need.times)
        series: dict[str, SourceSeries] = {}
        for whole, all_times in needed_times.items():
            during = whole.during(whole.find(np.unique(np.concatenate(all_times))))
            series |= dict.fromkeys(whole.channels, during)
        tiles: dict[tuple[SourceSlice, str], list[Tile]] = {}
        for group in groups:
            tiles |= dict(self._tiles_of_long_chunks(group, series))
        return Computation(times, groups, self._fixed[0], series, tiles, known)

    def _tiles_of_long_chunks(
        self, group: ChannelGroup, series: dict[str, SourceSeries]
    ) -> Iterator[tuple[tuple[SourceSlice, str], list[Tile]]]:
        for first, bundle in group.bundles.items():
            if first != bundle[0] or first not in series:
                continue
            own = series[first]
            for number, source in enumerate(own.sources):
                if needs_spill(source, group.block_steps):
                    steps = own.step_in_source[own.source_index == number]
                    span = slice(int(steps.min()), int(steps.max()) + 1)
                    channels = [source.channel_index(name) for name in bundle]
                    tiles = tiles_holding(source, span, channels, self._scratch / "inputs")
                    yield (source, first), list(tiles)

    def _grouped(self, channels: tuple[int, ...], known: dict[Recipe, int]) -> list[ChannelGroup]:
        """Channels share a group if they read the same bundle, directly or through others."""
        from scipy.cluster.hierarchy import DisjointSet  # Slow to import for a plain build.

        recipes = {channel: self._book.computed[channel] for channel in channels}
        read_by = {
            channel: {need.channel for need in needs_of(recipe, self._times, known)}
            for channel, recipe in recipes.items()
        }
        bundles = _bundles(set().union(*read_by.values()), self._series)
        together = DisjointSet([*channels, *bundles])
        for channel, names in read_by.items():
            for name in names:
                together.merge(channel, bundles[name][0])
        groups = []
        for members in together.subsets():
            own = {channel: recipe for channel, recipe in recipes.items() if channel in members}
            steps = {
                step
                for recipe in own.values()
                for step, _, _ in steps_with_times(recipe, self._times, known)
            }
            own_bundles = {name: bundle for name, bundle in bundles.items() if bundle[0] in members}
            if own:
                groups.append(ChannelGroup(own, own_bundles, self._fixed[0].bytes_of(steps)))
        return groups

    @cached_property
    def _fixed(self) -> tuple[FixedInputs, Parts]:
        recipes = self._book.computed.values()
        return fixed_inputs(recipes, self._book, self._static, self._regriddings)

    @cached_property
    def _series(self) -> dict[str, SourceSeries]:
        """The book's series, but reading only the part of each grid that the target needs."""
        _, parts = self._fixed

        @cache
        def needed_part(subset: SpatialSubset) -> SpatialSubset:
            grid = self._book.grids.digest_of(subset.grid)
            return subset.part(*parts[grid]) if grid in parts else subset

        @cache
        def cut(series: SourceSeries) -> SourceSeries:
            sources = [replace(each, subset=needed_part(each.subset)) for each in series.sources]
            return replace(series, sources=sources)

        return {channel: cut(series) for channel, series in self._book.series.items()}


def _bundles(channels: set[str], series: dict[str, SourceSeries]) -> dict[str, list[str]]:
    """For each source channel, those to read with it: all that its chunks hold, or else a few."""
    bundles = {}
    for own in dict.fromkeys(series[name] for name in sorted(channels)):
        first = own.sources[0]
        names = sorted((name for name in own.channels if name in channels), key=first.channel_index)
        in_chunk = first.piece.chunks[1] if first.piece.chunks else 1
        in_bundle = in_chunk * max(BLOCK_BYTES // (in_chunk * first.field_bytes), 1)
        by_number: dict[int, list[str]] = {}
        for name in names:
            bundle = by_number.setdefault(first.channel_index(name) // in_bundle, [])
            bundle.append(name)
            bundles[name] = bundle
    return bundles
