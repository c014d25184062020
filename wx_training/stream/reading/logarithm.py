"""The logarithm of a `log` channel, with the same bits on every processor and accelerator.

Libraries round `log1p` each in their own way. This one takes only sums and products of float32,
which all round alike, and is within 3 units in the last place of the true value.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# The bits of float32 numbers.
_MAGNITUDE = 0x7FFFFFFF
_SIGN = ~_MAGNITUDE
_EXPONENT_STEP = 1 << 23
_ROOT_OF_HALF = 0x3F3504F3
_FOUR = 0x40800000

_LOG_OF_EXPONENT_STEP = math.log(2) / _EXPONENT_STEP
# A minimax fit of (log(1 + x) - x) / x**2 for 1 + x from the root of 1/2 to that of 2, in pairs of
# coefficients from the lowest power up.
_SERIES = (
    (-0.4999999, 0.3333395),
    (-0.25001755, 0.19962072),
    (-0.16570508, 0.14917974),
    (-0.14307518, 0.087348364),
)


def mirrored_logarithm(
    values: Any, inverse_epsilon: Any, zero: Any, where: Callable[..., Any]
) -> Any:
    """Compute `Logarithm.forward` of float32 values, which are `Lanes` or an array.

    `zero` is -0.0, and adding it changes no number. But if a compiler cannot know its value, it
    must round the product before it, which it would otherwise merge with the next sum.
    """
    small, whole_part = split_logarithm(values, inverse_epsilon, zero, where)
    return join_logarithm(values, small, whole_part, zero)


def split_logarithm(
    values: Any, inverse_epsilon: Any, zero: Any, where: Callable[..., Any]
) -> tuple[Any, Any]:
    """The first half: write 1 + |value| / epsilon as 2**k * (1 + small).

    Returns `small` and the logarithm of 2**k, which for NaN and infinity is that itself.
    """
    ratio = (values.view(np.int32) & _MAGNITUDE).view(np.float32) * inverse_epsilon + zero
    k_as_exponent = ((ratio + 1.0).view(np.int32) - _ROOT_OF_HALF) & -_EXPONENT_STEP
    # The ratio and the 1 shrink apart, so that a small ratio is not rounded away.
    shrunk_ratio = (ratio.view(np.int32) - k_as_exponent).view(np.float32)
    shrunk_one = (_FOUR - k_as_exponent).view(np.float32) * 0.25  # From 4, as k may reach 128.
    whole_part = k_as_exponent.astype(np.float32) * _LOG_OF_EXPONENT_STEP + zero
    return shrunk_ratio + (shrunk_one - 1.0), where(ratio < math.inf, whole_part, ratio)


def join_logarithm(values: Any, small: Any, whole_part: Any, zero: Any) -> Any:
    """The second half: add the logarithm of 1 + small, and give the sum the values' signs."""

    def plus_product(term: Any, factor: Any, other_factor: Any) -> Any:
        return (factor * other_factor + zero) + term

    # The terms are summed in pairs, which a processor works on side by side.
    square = small * small
    pairs = [plus_product(low, small, high) for low, high in _SERIES]
    lower = plus_product(pairs[0], square, pairs[1])
    upper = plus_product(pairs[2], square, pairs[3])
    series = plus_product(lower, square * square, upper)
    logarithm = whole_part + plus_product(small, square, series)
    return (logarithm.view(np.int32) | (values.view(np.int32) & _SIGN)).view(np.float32)
