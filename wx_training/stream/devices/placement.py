"""Which blocks of a global array this process reads, and what they become."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from wx_catalog.errors import WxError

Block = tuple[slice, ...]


class Layout(Protocol):
    """One array of a batch."""

    blocks: list[Block]
    holders: list[list[Any]]  # For each block, the devices that get it.

    def put(self, blocks: Sequence[NDArray[Any]]) -> Any:
        """The array, from its blocks in host memory."""


class Placement(Protocol):
    sharding: Any
    platform: str

    def rows(self, batch_size: int) -> slice:
        """The windows of the global batch that a `Batch` stands for."""

    def layout(self, name: str, shape: tuple[int, ...]) -> Layout: ...

    def single(self) -> "Placement":
        """The same kind of arrays, whole and on this host."""


class _HostLayout:
    def __init__(self, block: Block) -> None:
        self.blocks = [block]
        self.holders: list[list[Any]] = [[]]

    def put(self, blocks: Sequence[NDArray[Any]]) -> Any:
        return blocks[0]


class OnHost:
    """NumPy arrays holding one rank's share of each batch."""

    sharding = None
    platform = "numpy"

    def __init__(self, rank: int = 0, world_size: int = 1) -> None:
        if rank >= world_size:
            raise WxError(f"`rank` is {rank}, but must be below `world_size`, {world_size}.")
        self._rank, self._world_size = rank, world_size

    def rows(self, batch_size: int) -> slice:
        share, rest = divmod(batch_size, self._world_size)
        if rest:
            raise WxError(
                f"`batch_size` is {batch_size} over all ranks, which does not divide by "
                f"`world_size`, {self._world_size}. Choose a multiple of it."
            )
        return slice(self._rank * share, (self._rank + 1) * share)

    def layout(self, name: str, shape: tuple[int, ...]) -> Layout:
        return _HostLayout((self.rows(shape[0]), *(slice(0, size) for size in shape[1:])))

    def single(self) -> Placement:
        return OnHost()
