"""What all stores share: cutting a variable into blocks of time steps, and describing them."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.protocol import AlongGrid, Box, Contents, Piece
from wx_catalog.errors import WxError
from wx_catalog.hashing import array_digest, digest
from wx_catalog.storage.status import FileStatus

BLOCK_STEPS = 128  # At least. One changed chunk has its whole block read again.
FROM_WRITTEN_STEP = "a static field is read from a step that was written, within the period"
# Released fingerprints lack these. Cache keys take in the corrections by themselves.
_NOT_HASHED: dict[str, Any] = {
    "periods": None,
    "corrections": [],
    "along_grid": None,
    "channels_along_grid": {},
}


def select_steps(piece: Piece, steps: NDArray[np.intp]) -> Piece:
    """The piece with only these of its time steps, which keep their numbers in the store."""
    positions = steps.tolist()
    numbers = [piece.steps[position] for position in positions] if piece.steps else positions
    update = {"steps": numbers, "times": piece.times[steps]}
    for name in ("preliminary", "sums_from"):
        per_step = getattr(piece, name)
        if isinstance(per_step, list):
            update[name] = [per_step[position] for position in positions]
    if piece.forecasts is not None:
        chosen = {name: getattr(piece.forecasts, name)[steps] for name in ("starts", "members")}
        update["forecasts"] = piece.forecasts.model_copy(update=chosen)
    if piece.periods is not None:
        starts = [piece.periods.starts[position] for position in positions]
        ends = [piece.periods.ends[position] for position in positions]
        update["periods"] = piece.periods.model_copy(update={"starts": starts, "ends": ends})
    return piece.model_copy(update=update)


def select_channels(piece: Piece, channels: list[int]) -> Piece:
    """The piece with only these of its channels, which must not be the levels of one variable."""
    names = [piece.channels[channel] for channel in channels]
    units = [piece.units[channel] for channel in channels]
    return piece.model_copy(update={"channels": names, "units": units})


def with_correction(piece: Piece, cause: str) -> Piece:
    """The piece with one more of its `corrections`."""
    return piece.model_copy(update={"corrections": [*piece.corrections, cause]})


def winds_to_turn(pieces: list[Piece], selection: Selection | None) -> dict[str, AlongGrid]:
    """The components along the grid, by variable or channel, if the dataset is regridded."""
    winds: dict[str, AlongGrid] = {}
    if selection is not None and selection.regrid:
        for piece in pieces:
            winds |= {piece.name: piece.along_grid} if piece.along_grid else {}
            winds |= piece.channels_along_grid
    return winds


def contents_digest(contents: Contents) -> str:
    """A hash of a description, with its coordinates."""
    pieces = []
    for piece in contents.pieces:
        hashed = piece.model_copy(update=_NOT_HASHED)
        grid = [piece.lat, piece.lon]
        if piece.points is not None:
            grid += [np.asarray(value) for _, value in piece.points if value is not None]
        pieces.append([hashed.plain(), array_digest(*grid)])
    return digest([pieces, contents.refused, contents.notes], 32)


@dataclass(frozen=True, eq=False)
class StoreDescription:
    """The `FileContent`, and its `Source`, for what a store holds besides the chosen blocks.

    It has no values to read. It carries the store's notes, and the names of other variables.
    """

    contents: Contents
    # By chosen variable: its last time in the store, as in `TimeAxis.stamps`. It is not hashed.
    last_stamps: Mapping[str, int] = field(default_factory=dict, kw_only=True)
    # The variables to turn to east and north. Their blocks' fingerprints leave this out.
    turned: Mapping[str, AlongGrid] = field(default_factory=dict, kw_only=True)
    is_tagged = True

    @cached_property
    def status(self) -> FileStatus:
        """A status whose stamp changes with the description."""
        return FileStatus(size=0, stamp=self._stamp_of_description())

    def _stamp_of_description(self) -> str:
        stamp = contents_digest(self.contents)
        if self.turned:
            stamp = digest([stamp, {name: dict(along) for name, along in self.turned.items()}], 32)
        return stamp

    def hash(self, advance: Callable[[int], None]) -> str:
        """A fingerprint of its stamp, for which nothing is read."""
        return digest(self.status.stamp, 32)

    def opened(self, options: ReadOptions) -> nullcontext[Self]:
        """Itself, as nothing needs opening."""
        return nullcontext(self)

    def describe(self) -> Contents:
        """The description that was made when it was found."""
        return self.contents

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Refuse, as a description has no values."""
        raise WxError("was only described, so its values cannot be read")
