"""What the stores share: cutting a piece into blocks, and a file that only describes."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.protocol import Box, Contents, Piece
from wx_catalog.errors import WxError
from wx_catalog.hashing import array_digest, digest
from wx_catalog.storage.client import FileStatus

BLOCK_STEPS = 128  # At least. One changed chunk has its block read again.


def cut(piece: Piece, steps: NDArray[np.intp]) -> Piece:
    own = steps.tolist()
    numbers = [piece.steps[at] for at in own] if piece.steps else own
    lists = {key: getattr(piece, key) for key in ("preliminary", "sums_from")}
    parts = {key: [each[at] for at in own] for key, each in lists.items() if isinstance(each, list)}
    return piece.model_copy(update=parts | {"steps": numbers, "times": piece.times[steps]})


def contents_digest(contents: Contents) -> str:
    pieces = [[each.plain(), array_digest(each.lat, each.lon)] for each in contents.pieces]
    return digest([pieces, contents.refused, contents.notes], 32)


@dataclass(frozen=True, eq=False)
class Description:
    """Stands for a store itself: what it holds besides the blocks that are chosen."""

    contents: Contents
    is_tagged = True

    @cached_property
    def status(self) -> FileStatus:
        return FileStatus(0, contents_digest(self.contents))

    def hash(self, advance: Callable[[int], None]) -> str:
        return digest(self.status.stamp, 32)

    def opened(self, options: ReadOptions) -> nullcontext[Self]:
        return nullcontext(self)

    def describe(self) -> Contents:
        return self.contents

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        raise WxError("was only described, so its values cannot be read")
