"""Between physical units and what a model sees. Every function takes NumPy's or JAX's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


def safe_divisor(deviation: Any) -> NDArray[np.float64]:
    """A constant channel is shifted and not scaled."""
    return np.where(deviation > np.finfo(np.float32).tiny, deviation, 1.0)


@dataclass(frozen=True)
class Logarithm:
    """log(1 + x / epsilon), mirrored below zero, where packing leaves rain a little negative."""

    epsilon: float

    def forward(self, x: Any) -> Any:
        numpy = x.__array_namespace__()
        return numpy.sign(x) * numpy.log1p(abs(x) / self.epsilon)

    def exact(self, x: NDArray[np.float32]) -> NDArray[np.float64]:
        return self.forward(x.astype(np.float64))

    def backward(self, y: Any) -> Any:
        numpy = y.__array_namespace__()
        return numpy.sign(y) * numpy.expm1(abs(y)) * self.epsilon


@dataclass(frozen=True)
class Classes:
    """Class `n` is `values[n]`. The last class, one past them, holds all other values."""

    values: tuple[int, ...]

    def forward(self, x: Any) -> Any:
        numpy, order = x.__array_namespace__(), np.argsort(self.values)
        ascending = numpy.asarray(np.array(self.values)[order], dtype=x.dtype)
        places = numpy.searchsorted(ascending, numpy.rint(x)).clip(max=len(order) - 1)
        known = ascending[places] == numpy.rint(x)
        classes = numpy.where(known, numpy.asarray(order)[places], len(order)).astype(x.dtype)
        return numpy.where(numpy.isnan(x), x, classes)

    def backward(self, y: Any) -> Any:
        numpy, other = y.__array_namespace__(), len(self.values)
        places = numpy.where((y > -0.5) & (y < other), numpy.rint(y), other).astype(np.int32)
        return numpy.asarray([*self.values, np.nan], dtype=y.dtype)[places]


Transform = Logarithm | Classes


def transform_of(method: dict[str, Any]) -> Transform | None:
    if method["method"] == "categorical":
        return Classes(tuple(method["values"][: method["top"]]))
    return Logarithm(method["epsilon"]) if method["method"] == "log" else None


@dataclass(frozen=True)
class Normalizer:
    """`(warp(x) - offset) * factor` in float32, for some channels along axis -3.

    Division would not do: NumPy and XLA round it differently.
    """

    offset: NDArray[np.float32]
    factor: NDArray[np.float32]
    scale: NDArray[np.float32]
    transforms: tuple[Transform | None, ...]

    @classmethod
    def of(cls, offset: Any, scale: Any, transforms: Sequence[Transform | None]) -> "Normalizer":
        scale = safe_divisor(scale)
        numbers: Any = np.array([offset, 1 / scale, scale], np.float32)
        return cls(numbers[0], numbers[1], numbers[2], tuple(transforms))

    @classmethod
    def identity(cls, channels: int) -> "Normalizer":
        return cls.of(np.zeros(channels), np.ones(channels), [None] * channels)

    @property
    def is_linear(self) -> bool:
        return not any(self.transforms)

    def select(self, channels: Sequence[int]) -> "Normalizer":
        at, transforms = list(channels), tuple(self.transforms[channel] for channel in channels)
        return Normalizer(self.offset[at], self.factor[at], self.scale[at], transforms)

    def forward(self, x: Any) -> Any:
        return (self.transform(x) - spread(self.offset, x)) * spread(self.factor, x)

    def backward(self, y: Any) -> Any:
        return self.transform(y * spread(self.scale, y) + spread(self.offset, y), undo=True)

    def transform(self, x: Any, *, undo: bool = False) -> Any:
        if self.is_linear:
            return x
        x = x if hasattr(x, "__array_namespace__") else np.asarray(x)
        fields = [x[..., at, :, :] for at in range(len(self.transforms))]
        for at, transform in enumerate(self.transforms):
            if transform:
                fields[at] = (
                    transform.backward(fields[at]) if undo else transform.forward(fields[at])
                )
        return x.__array_namespace__().stack(fields, axis=-3)


def spread(per_channel: NDArray[Any], like: Any) -> NDArray[Any]:
    """With the full rank, which JAX's strict mode asks for."""
    return per_channel.reshape((1,) * (like.ndim - 3) + (-1, 1, 1))
