"""Forcings that are computed on the devices, so that only a few numbers cross the bus."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from wx_training.stream.derived.forcings import ForcingTable, Places, forcing_field
from wx_training.stream.loading.arrays import BatchForm
from wx_training.stream.loading.fillers import ForcingFiller, places_and_table
from wx_training.stream.loading.parts import BatchPart, cut_into_parts
from wx_training.stream.sampling.draws import Draw


class DeviceForcings:
    """Gives one part of the forcings on each device that holds it.

    The host's bits need float64. A TPU has none, so there the host computes them after all.
    """

    def __init__(self, part: BatchPart, places: Places, table: ForcingTable) -> None:
        self._part = part
        self._table = table
        self._on_host = None
        if not _has_float64(part.devices[0]):
            self._on_host = ForcingFiller(part, places, table)
            return
        with jax.enable_x64():
            constants = places, np.float64(-0.0)
            self._constants = [jax.device_put(constants, device) for device in part.devices]

    def shards(self, draw: Draw) -> list[jax.Array]:
        """The part's values for one batch, on each of its devices."""
        part, feed = self._part, self._part.array.feed
        if self._on_host is not None:
            values = np.empty(part.buffer_shape, np.float32)
            items = range(self._on_host.item_count)
            self._on_host.fill(draw, {part: values}, items, np.empty(0, np.int64))
            return [jax.device_put(values.reshape(part.shape), device) for device in part.devices]
        terms = self._table.at(part.frames(draw))
        origins = part.origins(draw) if feed.crop else np.zeros((1, 2), np.int32)
        corners = origins + np.array([part.rows.start, part.columns.start], np.int32)
        shapes = part.buffer_shape[-2:], part.shape
        with jax.enable_x64():
            return [
                _forcings(tuple(part.names), *shapes, terms, corners, *constants)
                for constants in self._constants
            ]


def forcings_on_devices(form: BatchForm) -> list[DeviceForcings]:
    """One for each part of a batch's forcings that this host holds, if it has any."""
    forcings = []
    for array in form.arrays:
        if not array.is_stored:
            shared = places_and_table(array)
            forcings += [DeviceForcings(part, *shared) for part in cut_into_parts(form, array)]
    return forcings


def _has_float64(device: Any) -> bool:
    return bool(device.platform != "tpu")


@partial(jax.jit, static_argnums=(0, 1, 2))
def _forcings(
    names: tuple[str, ...],
    box: tuple[int, int],
    shape: tuple[int, ...],
    terms: Any,
    corners: Any,
    places: Places,
    zero: Any,
) -> jax.Array:
    """Compute forcings from `terms` (window, time, forcing, term), in a box of the grid.

    `corners` has the box's first row and column for each window, or once for all.
    """

    def in_box(values: Any) -> Any:
        """From (row, column), of which either may be 1, to (window, 1, row, column)."""
        indices = []
        for axis, size in enumerate(values.shape):
            offsets = jnp.arange(box[axis] if size > 1 else 1, dtype=corners.dtype)
            indices.append((corners[:, axis, None] + offsets[None]) % size)
        rows, columns = indices
        return values[rows[:, None, :, None], columns[:, None, None, :]]

    own_places = Places(*map(in_box, places))
    fields = [
        forcing_field(name, terms[:, :, index], own_places, zero)
        for index, name in enumerate(names)
    ]
    return jnp.stack(fields, axis=2).reshape(shape)
