"""What a stream yields."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Batch:
    """Arrays are `jax.Array`s, or NumPy's under `backend="numpy"`. `times` stays on the host."""

    inputs: Any  # [batch, history, channel, lat, lon]
    targets: Any  # [batch, num_steps, channel, lat, lon]
    times: NDArray[Any]  # [batch, history + num_steps]
    mask: Any = None  # [batch], in a finite stream; False for the last batch's padding
    forcings: Any = None  # [batch, history + num_steps, forcing, lat, lon]
