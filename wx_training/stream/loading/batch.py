"""`Batch`: what a stream yields, and how JAX takes it apart as a pytree."""

import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from numpy.typing import NDArray

_ARRAYS = ("inputs", "targets", "mask", "forcings", "origins", "paired")
_arrays_of = attrgetter(*_ARRAYS)


@dataclass(frozen=True, eq=False)
class Batch:
    """The windows that a `Stream` yields for one training step.

    The arrays are `jax.Array`s, or NumPy's with `backend="numpy"`. On a point grid they end in one
    axis, `point`, in place of `lat, lon`. A batch that you keep is never overwritten.

    A batch is a pytree, so a jitted function can take it whole, and compiles once. JAX has no
    dates, so `times` is None inside such a function. `jax.tree.map` leaves `times` as it is.

    Attributes:
        inputs: float32 [batch, history, channel, lat, lon], for `stream.channels`. Normalized, or
            in physical units with `normalize=False`. A missing point holds `fill_nan`.
        targets: float32 [batch, num_steps, channel, lat, lon], for `stream.target_channels`. Like
            `inputs`, or with `differences=True` each frame's scaled change from the one before.
        times: [batch, history + num_steps], the time of each input and target, always on the host.
            datetime64 in UTC, or cftime dates in a model calendar.
        mask: bool [batch], False where a window only pads the last batch. None if the stream is
            endless.
        forcings: float32 [batch, history + num_steps, forcing, lat, lon]. `tisr` is in J m-2, and
            the others are within -1 to 1. None unless the stream was asked for some.
        origins: int32 [batch, 2] on the host, the first row and column of each window's `crop` in
            the stream's grid. None without `crop`.
        paired: For each name in the stream's `paired`, that dataset at `times`, as float32
            [batch, history + num_steps, channel, lat, lon]. None without `paired`.
    """

    inputs: Any
    targets: Any
    times: NDArray[Any]
    mask: Any = None
    forcings: Any = None
    origins: Any = None
    paired: Any = None

    def __post_init__(self) -> None:
        _PYTREE.register_if_jax_is_loaded()


@dataclass(frozen=True)
class _HostTimes:
    """A batch's times in its tree's structure. All are equal, or `jit` would compile for each."""

    values: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _HostTimes)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "times"


class _Pytree:
    """Tells JAX about `Batch`, but only once the user's program has imported JAX."""

    def __init__(self) -> None:
        self._is_registered = False
        self._lock = threading.Lock()

    def register_if_jax_is_loaded(self) -> None:
        if self._is_registered or "jax" not in sys.modules:
            return
        import jax

        def flatten(batch: Batch) -> tuple[list[tuple[Any, Any]], _HostTimes]:
            arrays = [(jax.tree_util.GetAttrKey(name), getattr(batch, name)) for name in _ARRAYS]
            return arrays, _HostTimes(batch.times)

        def flatten_without_keys(batch: Batch) -> tuple[Any, _HostTimes]:
            return _arrays_of(batch), _HostTimes(batch.times)

        def unflatten(times: _HostTimes, children: Iterable[Any]) -> Batch:
            arrays = dict(zip(_ARRAYS, children, strict=True))
            # A compiled function would go on giving the times of the batch that it was traced with.
            is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arrays))
            values: Any = None if is_traced else times.values
            return Batch(times=values, **arrays)

        with self._lock:
            if not self._is_registered:
                jax.tree_util.register_pytree_with_keys(
                    Batch, flatten, unflatten, flatten_without_keys
                )
                self._is_registered = True


_PYTREE = _Pytree()
_PYTREE.register_if_jax_is_loaded()
