"""Which blocks of a global batch this process reads, and what kind of array they become.

The global batch is that of all hosts together. `OnHost` here gives NumPy arrays, and `OnDevices` in
`jax_devices.py` gives JAX's. They are apart so that a NumPy stream never imports JAX.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from wx_catalog.errors import WxError

PAIRED = "paired "  # Starts the name of the array of a paired dataset.
BlockIndex = tuple[slice, ...]  # A block of a global array: a start and a stop on every axis.


class ArrayLayout(Protocol):
    """How one array of a batch, such as `inputs`, is divided into blocks."""

    blocks: list[BlockIndex]  # Those that this process reads, each once.
    devices: list[list[Any]]  # For each block, the devices that get it.

    def put(self, blocks: Sequence[NDArray[Any]]) -> Any:
        """Make the array from the values of `self.blocks`, which are in host memory."""


class Placement(Protocol):
    """Where a stream's batches go."""

    sharding: Any  # JAX's `NamedSharding`, or None.
    platform: str  # "numpy", "cpu", "gpu" or "tpu".

    def windows(self, batch_size: int) -> slice:
        """The windows of the global batch that a `Batch` in this process stands for."""

    def layout(self, name: str, shape: tuple[int, ...]) -> ArrayLayout:
        """The layout of the field of `Batch` with this name and global shape."""

    def unsharded(self) -> "Placement":
        """A placement that gives the same kind of arrays, but whole and on this host."""


class OnHost:
    """The placement of `backend="numpy"`: arrays that hold one rank's windows of each batch."""

    sharding = None
    platform = "numpy"

    def __init__(self, rank: int = 0, world_size: int = 1) -> None:
        if rank >= world_size:
            raise WxError(f"`rank` is {rank}, but must be below `world_size`, {world_size}.")
        self._rank = rank
        self._world_size = world_size

    def windows(self, batch_size: int) -> slice:
        """This rank's windows. All ranks get equally many."""
        per_rank, remainder = divmod(batch_size, self._world_size)
        if remainder:
            raise WxError(
                f"`batch_size` is {batch_size} over all ranks, which does not divide by "
                f"`world_size`, {self._world_size}. Choose a multiple of it."
            )
        return slice(self._rank * per_rank, (self._rank + 1) * per_rank)

    def layout(self, name: str, shape: tuple[int, ...]) -> ArrayLayout:
        """One block: this rank's windows, and all of every other axis."""
        batch_size, *other_sizes = shape
        whole_axes = [slice(0, size) for size in other_sizes]
        return _HostLayout((self.windows(batch_size), *whole_axes))

    def unsharded(self) -> Placement:
        """The placement of a single rank."""
        return OnHost()


class _HostLayout:
    """A single block, which is itself the array."""

    def __init__(self, block: BlockIndex) -> None:
        self.blocks = [block]
        self.devices: list[list[Any]] = [[]]

    def put(self, blocks: Sequence[NDArray[Any]]) -> Any:
        return blocks[0]
