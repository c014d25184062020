"""Unpacking, logarithms, classes and differences on a device.

Each step is that of the host's kernel, with the same bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.normalizer import Classes, Normalizer, along_channels
from wx_catalog.artifacts.store import Store
from wx_catalog.frames.encodings import Encoding
from wx_training.stream.reading.logarithm import mirrored_logarithm
from wx_training.stream.reading.sweeps import inverse_epsilons

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DeviceArithmetic:
    """How some channels of a store become an array of a batch. Its arrays are (channel,)."""

    offset: Any
    factor: Any
    fill: Any
    inverse_epsilon: Any  # As `inverse_epsilons` gives, or None if there is no log channel.
    zero: Any  # As in `mirrored_logarithm`.
    classes: tuple[Classes | None, ...] = field(metadata=_STATIC)
    to_physical: Callable[..., Any] = field(metadata=_STATIC)
    takes_differences: bool = field(metadata=_STATIC)

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        channels: Sequence[int],
        states: Normalizer,
        changes: Normalizer | None,
        fill: float,
    ) -> "DeviceArithmetic":
        """The conversion to normalized states, or to differences if `changes` scales those."""
        states = states.select(channels)
        scaling = states if changes is None else changes.select(channels)
        inverses = inverse_epsilons(states)
        return cls(
            offset=scaling.offset,
            factor=scaling.factor,
            fill=np.float32(fill),
            inverse_epsilon=inverses if inverses.any() else None,
            zero=np.float32(-0.0),
            classes=tuple(
                each if isinstance(each, Classes) else None for each in states.transforms
            ),
            to_physical=encoding.to_physical_on_device,
            takes_differences=changes is not None,
        )

    def apply(self, stored: Any, packing: Sequence[Any]) -> Any:
        """Convert stored values (window, time, channel, row, column), under `jax.jit`.

        For differences, they start one time earlier than the result. `packing` is what
        `packing_on_device` gives.
        """
        values = self._transformed(self.to_physical(stored, packing, jnp))
        factor = along_channels(self.factor, values)
        if not self.takes_differences:
            scaled = (values - along_channels(self.offset, values)) * factor
            return jnp.where(jnp.isnan(values), self.fill, scaled)
        earlier = values[:, :-1]
        if any(self.classes):  # A class stays a class.
            is_categorical = np.array([classes is not None for classes in self.classes])
            earlier = jnp.where(along_channels(is_categorical, values), 0, earlier)
        changes = (values[:, 1:] - earlier) * factor
        return jnp.where(jnp.isnan(changes), self.fill, changes)

    def _transformed(self, values: Any) -> Any:
        if self.inverse_epsilon is not None:
            inverse_epsilon = along_channels(self.inverse_epsilon, values)
            logarithms = mirrored_logarithm(values, inverse_epsilon, self.zero, jnp.where)
            values = jnp.where(inverse_epsilon > 0, logarithms, values)
        for channel, classes in enumerate(self.classes):
            if classes is not None:
                values = values.at[:, :, channel].set(classes.forward(values[:, :, channel]))
        return values


def packing_on_device(store: Store, frames: NDArray[np.int64], channels: list[int]) -> list[Any]:
    """The encoding's packing of some frames (window, time), each as (window, time, channel)."""
    if not store.packing:
        return []
    packing = store.packing_of(frames.ravel(), channels)
    return [column.reshape(*frames.shape, len(channels)) for column in packing]
