"""One array of a NetCDF or Zarr file, whose values are read on demand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.decoding import MissingRules, ValueDecoder
from wx_assets.sources.cf.markers import MISSING_VALUE_ATTRIBUTES
from wx_assets.sources.cf.packing import PACKING, attribute_numbers, attribute_text
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count

Index = tuple[slice, ...]

_SAMPLE_WINDOWS = 5
_MIN_WINDOW_SIDE = 32
_MAX_WINDOW_SIDE = 512


@dataclass(frozen=True, eq=False)
class Array:
    """A data variable or a coordinate with its attributes, whose values are read on demand."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attrs: Mapping[str, Any]
    read: Callable[[Index], NDArray[Any]]  # Gives values as stored, still packed.
    chunks: tuple[int, ...] | None = None
    compressed: bool = False
    decodes_unlocked: bool = False  # As in `Piece`.
    rules: MissingRules = MissingRules()  # noqa: RUF009
    # Says which values were never written, for an array in which no fill value shows it.
    is_unwritten: Callable[[Index], NDArray[np.bool_]] | None = None
    # In a remote file: gives the stretches of the file's bytes that hold some parts of it.
    find_spans: Callable[[list[Index]], list[tuple[int, int]]] | None = None

    @property
    def axes(self) -> tuple[str, ...]:
        """The dimensions of `values`: all but the one along which characters make a string."""
        return self.dims[:-1] if self.dtype == "S1" else self.dims

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each dimension."""
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def is_text(self) -> bool:
        """Whether the values are strings or characters."""
        return self.dtype.kind in "SUOT"

    def text(self, attribute: str) -> str:
        """An attribute as stripped text, which is empty if the array lacks it."""
        return attribute_text(self.attrs.get(attribute, ""))

    def decoder(self, fill_value: float | None = None) -> ValueDecoder:
        """The decoder of a field's values. `fill_value` is the source's option of that name."""
        return ValueDecoder(self.dtype, self.attrs, self.rules, fill_value)

    def read_decoded(
        self, index: Index, decoder: ValueDecoder, map_axes: tuple[int, ...] = ()
    ) -> NDArray[Any]:
        """A part of the array as physical values, with NaN where they are missing."""
        values = decoder.decode(np.asarray(self.read(index)), map_axes)
        if self.is_unwritten is not None:
            is_unwritten = self.is_unwritten(index)
            if is_unwritten.any():
                values = np.where(is_unwritten, np.nan, values)
        return values

    def read_coordinates(self, index: Index) -> NDArray[Any]:
        """A part of a coordinate, unpacked.

        Files give coordinates ranges that they break, and markers of 0, so neither counts.
        """
        attrs = {key: self.attrs[key] for key in PACKING if key in self.attrs}
        for key in MISSING_VALUE_ATTRIBUTES:
            markers = attribute_numbers(self.attrs.get(key))
            attrs[key] = markers[markers != 0]
        rules = MissingRules(self.rules.format_fills)
        return self.read_decoded(index, ValueDecoder(self.dtype, attrs, rules))

    def check_valid_range(
        self, indices: list[Any], map_axes: tuple[int, ...], fill_value: float | None
    ) -> None:
        """Refuse a valid range that does not fit the values. Without one, nothing is read.

        It reads a few windows of the map, spread over the ascending `indices` of each axis.
        """
        decoder = self.decoder(fill_value)
        if not decoder.needs_sample or not all(map(len, indices)):
            return
        samples = []
        for share in np.linspace(0, 1, _SAMPLE_WINDOWS):
            window = []
            for axis, wanted in enumerate(indices):
                length = min(self._window_side(axis) if axis in map_axes else 1, len(wanted))
                part = wanted[round(share * (len(wanted) - length)) :][:length]
                window.append(slice(int(part[0]), min(int(part[-1]) + 1, int(part[0]) + length)))
            stored = np.asarray(self.read(tuple(window)))
            if self.is_unwritten is not None:
                stored = stored[~self.is_unwritten(tuple(window))]
            samples.append(stored.ravel())
        decoder.check_sample(np.concatenate(samples))

    @cached_property
    def values(self) -> NDArray[Any]:
        """The whole array, unpacked or as strings. Only for coordinates: it is kept in memory."""
        check_count("coordinates", self.shape, MAX_COORDINATES)
        everything = (slice(None),) * len(self.dims)
        if self.dtype.kind in "fiu":
            return self.read_coordinates(everything)
        stored = np.asarray(self.read(everything))
        return self._as_strings(stored) if self.is_text else stored

    def _window_side(self, axis: int) -> int:
        """About one chunk, so that a sample of a file with long chunks does not read all of it."""
        chunk_side = self.chunks[axis] if self.chunks else _MAX_WINDOW_SIDE
        return min(max(chunk_side, _MIN_WINDOW_SIDE), _MAX_WINDOW_SIDE)

    def _as_strings(self, stored: NDArray[Any]) -> NDArray[np.str_]:
        if self.dtype == "S1" and self.dims:
            stored = np.ascontiguousarray(stored).view(f"S{self.shape[-1]}")[..., 0]
        strings = []
        for entry in stored.ravel().tolist():
            string = entry.decode() if isinstance(entry, bytes) else str(entry)
            strings.append(string.strip())
        return np.array(strings).reshape(stored.shape)
