"""Normalization: converting between physical units and the values that a model sees.

Each channel is shifted and scaled. Some are first transformed, by a logarithm or into classes.
Everything here takes NumPy's or JAX's arrays, and works under `jit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.grid import Grid


def safe_divisor(deviation: Any) -> NDArray[np.float64]:
    """The deviation, or 1 where it is about zero: a constant channel is shifted and not scaled."""
    return np.where(deviation > np.finfo(np.float32).tiny, deviation, 1.0)


@dataclass(frozen=True)
class Logarithm:
    """The transform log(1 + x / epsilon), for skewed channels such as precipitation.

    It is mirrored below zero, where packing leaves rain a little negative.
    """

    epsilon: float  # In the channel's units.

    def forward(self, physical: Any) -> Any:
        """The logarithm, in the precision of its argument."""
        numpy = physical.__array_namespace__()
        return numpy.sign(physical) * numpy.log1p(abs(physical) / self.epsilon)

    def forward_float64(self, physical: NDArray[np.float32]) -> NDArray[np.float64]:
        """The logarithm in float64, for statistics."""
        return self.forward(physical.astype(np.float64))

    def backward(self, logarithm: Any) -> Any:
        """The physical values that have this logarithm."""
        numpy = logarithm.__array_namespace__()
        return numpy.sign(logarithm) * numpy.expm1(abs(logarithm)) * self.epsilon


@dataclass(frozen=True)
class Classes:
    """The transform of a categorical channel, such as soil type, into class numbers.

    Class `n` is `values[n]`. The last class, one past them, holds all other values.
    """

    values: tuple[int, ...]

    def forward(self, physical: Any) -> Any:
        """Each value's class, as a float. NaN stays NaN."""
        numpy = physical.__array_namespace__()
        other = len(self.values)
        class_by_rank = np.argsort(self.values)
        ascending = numpy.asarray(np.array(self.values)[class_by_rank], dtype=physical.dtype)
        rounded = numpy.rint(physical)
        ranks = numpy.searchsorted(ascending, rounded).clip(max=other - 1)
        is_listed = ascending[ranks] == rounded
        classes = numpy.where(is_listed, numpy.asarray(class_by_rank)[ranks], other)
        return numpy.where(numpy.isnan(physical), physical, classes.astype(physical.dtype))

    def backward(self, classes: Any) -> Any:
        """The value of the nearest class. NaN for the class of other values, or for no class."""
        numpy = classes.__array_namespace__()
        other = len(self.values)
        in_range = (classes > -0.5) & (classes < other)
        indices = numpy.where(in_range, numpy.rint(classes), other).astype(np.int32)
        return numpy.asarray([*self.values, np.nan], dtype=classes.dtype)[indices]


Transform = Logarithm | Classes


def transform_of(method: dict[str, Any]) -> Transform | None:
    """The transform for a channel's method as the statistics record it, if it has one."""
    if method["method"] == "categorical":
        return Classes(tuple(method["values"][: method["top"]]))
    if method["method"] == "log":
        return Logarithm(method["epsilon"])
    return None


@dataclass(frozen=True)
class Normalizer:
    """Normalizes arrays (..., channel, lat, lon) as `(transform(x) - offset) * factor`, in float32.

    Each field has an entry for each channel. `factor` is `1 / scale`: dividing by `scale` would not
    do, because NumPy and XLA round a division differently.
    """

    offset: NDArray[np.float32]
    factor: NDArray[np.float32]
    scale: NDArray[np.float32]
    transforms: tuple[Transform | None, ...]
    field_axes: int = 2  # How many axes follow the channels: 1 for (..., channel, point).

    @classmethod
    def of(cls, offset: Any, scale: Any, transforms: Sequence[Transform | None]) -> "Normalizer":
        """Make one from float64 statistics, such as the means and standard deviations."""
        scale = safe_divisor(scale)
        return cls(
            offset=np.array(offset, np.float32),
            factor=np.array(1 / scale, np.float32),
            scale=np.array(scale, np.float32),
            transforms=tuple(transforms),
        )

    @classmethod
    def identity(cls, channels: int) -> "Normalizer":
        """One that leaves this many channels in physical units."""
        return cls.of(np.zeros(channels), np.ones(channels), [None] * channels)

    @property
    def is_linear(self) -> bool:
        """Whether every channel is only shifted and scaled."""
        return not any(self.transforms)

    def select(self, channels: Sequence[int]) -> "Normalizer":
        """The same for only these channels, in this order."""
        chosen = list(channels)
        transforms = tuple(self.transforms[channel] for channel in chosen)
        offset, factor, scale = self.offset[chosen], self.factor[chosen], self.scale[chosen]
        return Normalizer(offset, factor, scale, transforms, self.field_axes)

    def for_fields_of(self, grid: Grid) -> "Normalizer":
        """The same for arrays that end in the grid's `dims`, as users have them."""
        return replace(self, field_axes=len(grid.dims))

    def forward(self, physical: Any) -> Any:
        """Normalize values in physical units."""
        offset = along_channels(self.offset, physical, self.field_axes)
        factor = along_channels(self.factor, physical, self.field_axes)
        return (self.transform(physical) - offset) * factor

    def backward(self, normalized: Any) -> Any:
        """Bring normalized values back to physical units."""
        scale = along_channels(self.scale, normalized, self.field_axes)
        offset = along_channels(self.offset, normalized, self.field_axes)
        return self.transform(normalized * scale + offset, undo=True)

    def transform(self, values: Any, *, undo: bool = False) -> Any:
        """Apply or undo each channel's transform alone, with no shift or scaling."""
        if self.is_linear:
            return values
        if not hasattr(values, "__array_namespace__"):
            values = np.asarray(values)
        fields = []
        for channel, transform in enumerate(self.transforms):
            field = values[(..., channel) + (slice(None),) * self.field_axes]
            if transform is not None:
                field = transform.backward(field) if undo else transform.forward(field)
            fields.append(field)
        return values.__array_namespace__().stack(fields, axis=-1 - self.field_axes)


def along_channels(per_channel: NDArray[Any], like: Any, field_axes: int = 2) -> NDArray[Any]:
    """Reshape a number for each channel to broadcast against `like`, (..., channel, lat, lon).

    The result has the full rank, which JAX's strict mode asks for.
    """
    return per_channel.reshape((1,) * (like.ndim - 1 - field_axes) + (-1,) + (1,) * field_axes)
