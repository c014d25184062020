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

# A minimax fit of log(1 + x) / x for 1 + x from the root of 1/2 to that of 2, highest power first.
_SERIES = (
    0.087348364,
    -0.14307518,
    0.14917974,
    -0.16570508,
    0.19962072,
    -0.25001755,
    0.3333395,
    -0.4999999,
    1.0,
)


def mirrored_logarithm(
    values: Any, inverse_epsilon: Any, zero: Any, where: Callable[..., Any]
) -> Any:
    """Compute `Logarithm.forward` of float32 values, which are `Lanes` or an array.

    `zero` is -0.0, and adding it changes no number. But if a compiler cannot know its value, it
    must round the product before it, which it would otherwise merge with the next sum.
    """
    bits = values.view(np.int32)
    ratio = (bits & _MAGNITUDE).view(np.float32) * inverse_epsilon + zero

    # Write 1 + ratio as 2**k * (1 + small), without rounding a small ratio away.
    k_as_exponent = ((ratio + 1.0).view(np.int32) - _ROOT_OF_HALF) & -_EXPONENT_STEP
    shrunk_ratio = (ratio.view(np.int32) - k_as_exponent).view(np.float32)
    shrunk_one = (_FOUR - k_as_exponent).view(np.float32) * 0.25  # From 4, as k may reach 128.
    small = shrunk_ratio + (shrunk_one - 1.0)

    series = _SERIES[0]
    for coefficient in _SERIES[1:]:
        series = (small * series + zero) + coefficient
    whole_part = k_as_exponent.astype(np.float32) * (math.log(2) / _EXPONENT_STEP) + zero
    logarithm = whole_part + (small * series + zero)

    logarithm = where(ratio < math.inf, logarithm, ratio)  # NaN and infinity stay.
    return (logarithm.view(np.int32) | (bits & _SIGN)).view(np.float32)
