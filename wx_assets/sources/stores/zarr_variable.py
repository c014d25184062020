"""Cutting one variable of a Zarr store into the blocks that a selection needs."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zarr.buffer import default_buffer_prototype

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.markers import MISSING_VALUE_ATTRIBUTES
from wx_assets.sources.cf.packing import PACKING
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.cf.valid_range import RANGE_ATTRIBUTES
from wx_assets.sources.model.found import DAMAGE_ERRORS
from wx_assets.sources.model.limits import check_frame
from wx_assets.sources.model.protocol import Box, Contents, Piece
from wx_assets.sources.model.selection import (
    ChannelNames,
    in_period,
    may_be_read,
    seconds_needed_before,
    shifted,
)
from wx_assets.sources.model.spatial_subset import SpatialSubset
from wx_assets.sources.stores.anemoi import (
    FlattenedGrid,
)
from wx_assets.sources.stores.blocks import (
    BLOCK_STEPS,
    FROM_WRITTEN_STEP,
    contents_digest,
    select_steps,
    with_correction,
)
from wx_assets.sources.stores.chunk_statuses import ChunkStatuses, FoundChunks, find_chunks
from wx_assets.sources.stores.remote_chunks import RemoteChunks
from wx_assets.sources.stores.written_period import OUTSIDE_WRITTEN_PERIOD, WrittenPeriod
from wx_assets.sources.stores.zarr_fill import fill_corrections, is_fill_ambiguous
from wx_assets.sources.stores.zarr_reading import ZarrBlock
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.location import Location
from wx_catalog.times import TimeAxis

_STEPS_TRIED = 32  # For a static field: so many first steps, and as many spread over the rest.
_MAX_VALUES_LOOKED_AT = 1 << 25  # To tell whether one field is blank.
_DENIED_NOTE = (
    "the server denies some chunks, as it does any key that it lacks, so they count as never "
    "written. If they are there, ask for the right to read them"
)


@dataclass(frozen=True)
class ZarrVariable:
    """One variable of a store, which is to be cut into blocks."""

    root: Location
    piece: Piece
    stored: Any  # zarr-python's array.
    array: Array  # The same, as a CF array.
    options: ReadOptions
    flattened: FlattenedGrid | None
    format_name: str
    period: WrittenPeriod = WrittenPeriod()  # noqa: RUF009
    channel_numbers: list[int] | None = None  # In the array, if the piece has only some channels.
    missing_steps: tuple[int, ...] = ()
    label_suffix: str = ""

    @property
    def label(self) -> str:
        """What its blocks are called after the store's name."""
        return f"{self.stored.path}{self.label_suffix}"

    @property
    def has_ambiguous_fill(self) -> bool:
        """Whether the option `zarr_fill` applies to it."""
        return not self.flattened and is_fill_ambiguous(self.stored)

    def description(self, cut_before: dict[tuple[int, ...], Piece]) -> Piece:
        """Its piece with only the times of the written period. It is not for reading.

        `cut_before` is kept for a store's variables, so that those with the same times share them.
        """
        if self.piece.times is None:
            return self.piece
        by_step = ("times", "periods", "preliminary", "sums_from")
        key = tuple(id(getattr(self.piece, name)) for name in by_step)
        if key not in cut_before:
            if self._is_in_written_period.all():
                return self.piece
            cut_before[key] = select_steps(self.piece, np.flatnonzero(self._is_in_written_period))
        cut = {name: getattr(cut_before[key], name) for name in by_step}
        return self.piece.model_copy(update=cut | {"steps": None})

    def blocks(self, selection: Selection) -> dict[int, ZarrBlock]:
        """The blocks that the selection needs, by the step at which each starts in the store."""
        channels, steps = self._wanted(selection)
        if not channels:
            return {}
        rows, columns = self._rows_and_columns(selection)
        coarsen = selection.coarsen
        check_frame(len(channels), (len(rows) // coarsen, len(columns) // coarsen))
        self._check_valid_range(steps, channels, rows, columns)

        pieces = self._split(steps)
        if pieces and self.is_cut_short(selection):  # Once is enough, and spares the other blocks.
            pieces[max(pieces)] = with_correction(pieces[max(pieces)], OUTSIDE_WRITTEN_PERIOD)
        if len(steps) and steps[0] != 0 and self._names(selection).static(self.piece, selection):
            pieces[min(pieces)] = with_correction(pieces[min(pieces)], FROM_WRITTEN_STEP)
        keys = {
            start: self._chunk_keys(piece.steps or [0], channels, rows, columns)
            for start, piece in pieces.items()
        }
        statuses, denied = self._find_chunks(sorted(set().union(*keys.values())))
        blocks = {}
        for start, piece in pieces.items():
            chunks = {key: statuses.get(key) for key in keys[start]}
            blocks[start] = self._block(piece, chunks, has_denied=not denied.isdisjoint(chunks))
        return blocks

    def is_cut_short(self, selection: Selection) -> bool:
        """Whether the dataset's period has steps that lie outside the store's written period."""
        if self.piece.times is None or self._is_in_written_period.all():
            return False
        return bool((in_period(self._times, selection) & ~self._is_in_written_period).any())

    def last_stamp(self, selection: Selection) -> int | None:
        """Its last time in the written period. None unless the dataset takes it as a channel."""
        if self.piece.times is None or not len(self.piece.times) or not self._varying(selection):
            return None
        seconds = self._times.seconds[self._is_in_written_period]
        return int(TimeAxis(seconds.max(keepdims=True), self.piece.calendar).stamps[0])

    def is_written(self, position: int, channel: int = 0) -> bool:
        """Whether a field is stored, and is not blank. A remote store's values are not read."""
        step = self.piece.steps[position] if self.piece.steps else position
        if step in self.missing_steps:
            return False
        height, width = self._slicing.map_shape(self.array)
        keys = self._chunk_keys([step], [channel], np.arange(height), np.arange(width))
        statuses, _ = self._find_chunks(keys)
        if not any(statuses.get(key) for key in keys):
            return False
        if self.root.reads_are_cheap and height * width <= _MAX_VALUES_LOOKED_AT:
            field = np.empty((1, 1, height, width), np.float32)
            box = Box(slice(step, step + 1), self._in_array([channel]))
            with suppress(WxError, *DAMAGE_ERRORS):  # A build that needs the field says why.
                self._slicing.read(self.array, box, field, self.options.fill_value)
                return not np.isnan(field).all()
        return True

    def _block(self, piece: Piece, chunks: ChunkStatuses, *, has_denied: bool) -> ZarrBlock:
        notes = self._notes_on_absent_chunks() if None in chunks.values() else []
        if has_denied:
            notes.append(_DENIED_NOTE)
        if not self.flattened:
            for cause in fill_corrections(self.stored):
                piece = with_correction(piece, cause)
        if piece.times is not None and piece.times.max() > self.period.last_final:
            is_preliminary = piece.times > self.period.last_final
            piece = piece.model_copy(update={"preliminary": is_preliminary.tolist()})
        missing_steps = self._unmarked_missing_steps(piece, chunks)
        if missing_steps:
            piece = with_correction(piece, "its `missing_dates` are blank")
        contents = Contents(pieces=[piece], notes=notes, format=self.format_name)
        salt = digest([self._decoding, self.flattened, contents_digest(contents)])
        if missing_steps or self.channel_numbers:
            salt = digest([salt, missing_steps, self.channel_numbers])
        remote = RemoteChunks(self._location, chunks, is_sharded=bool(self.stored.shards))
        return ZarrBlock(
            location=self._location,
            documents=self._documents,
            chunks=chunks,
            contents=contents,
            salt=salt,
            flattened=self.flattened,
            options=self.options,
            channel_numbers=self.channel_numbers,
            missing_steps=missing_steps,
            remote=None if self.root.reads_are_cheap else remote,
        )

    def _unmarked_missing_steps(self, piece: Piece, chunks: ChunkStatuses) -> list[int]:
        """A block's missing steps, but for those that read as NaN because they have no chunks."""
        unmarked = []
        for step in sorted(set(self.missing_steps).intersection(piece.steps or ())):
            height, width = self.array.shape[-2:]
            channels = range(len(piece.channels))
            keys = self._chunk_keys([step], channels, np.arange(height), np.arange(width))
            if any(chunks.get(key) for key in keys) or not np.isnan(self.stored.fill_value or 0):
                unmarked.append(step)
        return unmarked

    def _check_valid_range(
        self, positions: NDArray[np.intp], channels: list[int], rows: Any, columns: Any
    ) -> None:
        if not len(positions) or not self.array.decoder(self.options.fill_value).needs_sample:
            return
        steps = np.array(self.piece.steps)[positions] if self.piece.steps else positions
        indices = self._slicing.touched(self.array, steps, channels, rows, columns)
        try:
            self.array.check_valid_range(
                [np.sort(axis_indices) for axis_indices in indices],
                self._slicing.map_axes(self.array),
                self.options.fill_value,
            )
        except SettingNeededError as error:
            raise SettingNeededError(f"cannot take {self.piece.name!r}, because {error}") from None

    def _in_array(self, channels: Sequence[int]) -> list[int]:
        """The array's numbers for these channels of the piece."""
        numbers = self.channel_numbers
        return [numbers[channel] for channel in channels] if numbers else list(channels)

    @cached_property
    def _slicing(self) -> Slicing:
        return Slicing(**self.piece.address)

    @cached_property
    def _times(self) -> TimeAxis:
        return TimeAxis(shifted(self.piece.times, self.options), self.piece.calendar)

    @cached_property
    def _is_in_written_period(self) -> NDArray[np.bool_]:
        """For each step. A variable with none in it is not what the store's attributes speak of."""
        is_inside = self.period.holds(self.piece.times)
        return is_inside if is_inside.any() else ~is_inside

    @cached_property
    def _location(self) -> Location:
        return self.root / self.stored.path

    @cached_property
    def _documents(self) -> dict[str, bytes]:
        buffers = self.stored.metadata.to_buffer_dict(default_buffer_prototype())
        return {key: buffer.to_bytes() for key, buffer in buffers.items()}

    @cached_property
    def _decoding(self) -> str:
        """The metadata that decide values. Appending, or a new `history`, leaves them as is."""
        layout = self.stored.metadata.to_dict() | {"shape": None, "attributes": None}
        attrs = {key: self.array.attrs.get(key) for key in (*PACKING, *MISSING_VALUE_ATTRIBUTES)}
        for key in (*RANGE_ATTRIBUTES, "flag_values"):
            if key in self.array.attrs and self.piece.corrections:  # Else it masks nothing.
                attrs[key] = self.array.attrs[key]
        inner_time_sizes = [self.array.sizes[axis] for axis in self.piece.address["time"][1:]]
        decoding = [layout, attrs, self.array.dims, inner_time_sizes]
        return json.dumps(decoding, sort_keys=True, default=str)

    @property
    def _object_shape(self) -> tuple[int, ...]:
        """The part of the array that one file holds: a shard, or else a chunk."""
        return self.stored.shards or self.stored.chunks

    def _names(self, selection: Selection) -> ChannelNames:
        return ChannelNames.of(self.piece, selection.rename | (self.options.rename or {}))

    def _varying(self, selection: Selection) -> list[int]:
        """The channels that the dataset takes at each time, and not as static fields."""
        names = self._names(selection)
        selected = names.needed(self.piece, selection)
        return sorted(set(selected) - set(names.static(self.piece, selection)))

    def _wanted(self, selection: Selection) -> tuple[list[int], NDArray[np.intp]]:
        """The channels and the time steps of the variable that a build may read."""
        piece = self.piece
        names = self._names(selection)
        static = names.static(piece, selection)
        if piece.times is None:
            return static, np.arange(1)
        varying = self._varying(selection)
        if not (varying or static):
            return [], np.arange(0)
        seconds_before = seconds_needed_before(piece, names, varying, selection)
        is_wanted = may_be_read(self._times, selection, seconds_before) & bool(varying)
        is_wanted &= self._is_in_written_period
        if static and len(is_wanted):
            is_wanted[self._static_steps(static[0], selection)] = True
        return sorted({*varying, *static}), np.flatnonzero(is_wanted)

    def _static_steps(self, channel: int, selection: Selection) -> list[int]:
        """The steps from which a static field is taken: the first written one in the period.

        The store's own first step is kept beside it if it is written, so that a dataset's version
        does not hang on its period. With neither, any written step will do.
        """
        is_candidate = self._is_in_written_period
        in_dataset = np.flatnonzero(is_candidate & in_period(self._times, selection))
        steps = self._first_written(in_dataset, channel)
        if steps != [0] and is_candidate[0] and self.is_written(0, channel):
            steps.append(0)
        steps = steps or self._first_written(np.flatnonzero(is_candidate), channel)
        return steps or [int(is_candidate.argmax())]

    def _first_written(self, positions: NDArray[np.intp], channel: int) -> list[int]:
        """The first written one among some of these steps, or none."""
        spread = positions[:: max(len(positions) // _STEPS_TRIED, 1)]
        tried = np.unique(np.concatenate([positions[:_STEPS_TRIED], spread, positions[-1:]]))
        for position in tried.tolist():
            if self.is_written(position, channel):
                return [position]
        return []

    def _rows_and_columns(self, selection: Selection) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        try:
            subset = SpatialSubset.of(self.piece, selection)
        except WxError:  # The build says why, later.
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        return subset.rows, subset.columns

    def _split(self, steps: NDArray[np.intp]) -> dict[int, Piece]:
        """Share the steps among blocks of whole chunks, by the step at which each block starts."""
        if self.piece.times is None:
            return {0: self.piece}
        if not len(steps):
            return {}
        chunk_steps = self.piece.chunks[0] if self.piece.chunks else 1
        block_steps = chunk_steps * ceil(BLOCK_STEPS / chunk_steps)
        block_numbers, firsts = np.unique(steps // block_steps, return_index=True)
        parts = np.split(steps, firsts[1:])
        return {
            number * block_steps: select_steps(self.piece, part)
            for number, part in zip(block_numbers.tolist(), parts, strict=True)
        }

    def _chunk_keys(
        self,
        steps: Sequence[int],
        channels: Sequence[int],
        rows: NDArray[np.intp],
        columns: NDArray[np.intp],
    ) -> list[str]:
        """The keys of the files that reading this part of the array may touch."""
        indices = self._slicing.touched(self.array, steps, self._in_array(channels), rows, columns)
        if self.flattened:
            indices = self.flattened.flatten_indices(indices)
        numbers = [
            np.unique(axis_indices // size).tolist()
            for axis_indices, size in zip(indices, self._object_shape, strict=True)
        ]
        return [self.stored.metadata.encode_chunk_key(position) for position in product(*numbers)]

    def _find_chunks(self, keys: list[str]) -> FoundChunks:
        axes = zip(self.stored.shape, self._object_shape, strict=True)
        return find_chunks(self._location, keys, [ceil(length / size) for length, size in axes])

    def _notes_on_absent_chunks(self) -> list[str]:
        """Zarr does not write a chunk of zeros, so only the user can tell if one was lost."""
        stored_fill = np.array([self.stored.fill_value or 0], self.array.dtype)
        decoder = self.array.decoder(self.options.fill_value)
        if decoder.rules.doubtful_fill is not None:  # Reading it is refused, with the cure.
            return []
        value = decoder.decode(stored_fill)[0]
        if np.isnan(value):
            return []
        return [f"some chunks are not there, and read as {value:g}. Check that the copy is whole"]
