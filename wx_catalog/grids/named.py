"""The global grids that `regrid` knows by name: 1.5, F80, O96, N320 and H64."""

import re
from math import isfinite

import numpy as np

from wx_catalog.errors import WxError, listing
from wx_catalog.grids.gaussian import (
    CLASSIC_NUMBERS,
    classic_row_lengths,
    gaussian_rows,
    octahedral_row_lengths,
)
from wx_catalog.grids.grid import Grid, PointGrid, RectilinearGrid
from wx_catalog.grids.healpix import HealpixCells
from wx_catalog.grids.polygons import expand
from wx_catalog.grids.rounding import round_off_float32
from wx_catalog.grids.sphere import Floats, Indices

MAX_POINTS = 1 << 25
_LARGEST_STEP = 90


def named_grid(to: float | str, *, poles: bool = True, order: str = "ring") -> Grid:
    """The grid of a step in degrees, or of a name such as F80, O96, N320 or H64.

    Without `poles`, the rows of a step lie at the centres of cells. `order` is for HEALPix.
    """
    text = str(to).strip().upper()
    name = re.fullmatch(r"([FONH])([1-9][0-9]{0,8})", text)
    if order != "ring" and not (name and name[1] == "H"):
        raise WxError(f"`order` is for HEALPix grids such as H64, not for {to}. Leave it out.")
    if name is None:
        return _regular_grid(_step_of(to), poles)
    if not poles:
        raise WxError(f"`poles` is for a step in degrees such as 1.5, not for {to}. Leave it out.")
    family, number = name[1], int(name[2])
    if family == "H":
        return healpix_grid(number, order)
    if family == "F":
        _check_size(text, 8 * number**2)
        return _rectilinear(gaussian_rows(number), np.arange(4 * number) * 90 / number)
    if family == "O":
        _check_size(text, 4 * number * (number + 9))
        return _reduced_gaussian(octahedral_row_lengths(number))
    if number not in CLASSIC_NUMBERS:
        known = listing((f"N{each}" for each in CLASSIC_NUMBERS), most=len(CLASSIC_NUMBERS))
        raise WxError(f"ECMWF has no classic grid {text}. Use O{number}, or choose from: {known}.")
    return _reduced_gaussian(classic_row_lengths(number))


def healpix_grid(side: int, order: str = "ring") -> Grid:
    """The HEALPix grid of 12 x `side` x `side` points, in "ring" or "nested" order."""
    if order not in ("ring", "nested"):
        raise WxError(f"HEALPix has no order {order!r}. Choose from: ring, nested.")
    if side < 1:
        raise WxError(f"HEALPix has no side of {side}. Use 1 or more.")
    _check_size(f"H{side}", 12 * side**2)
    if order == "nested" and side.bit_count() != 1:
        raise WxError(
            f"H{side} has no nested order, as its side is no power of two. "
            f"Use H{1 << side.bit_length()}, or ring order."
        )
    lat, lon = HealpixCells.whole(side, nested=order == "nested").centres()
    return PointGrid(round_off_float32(lat), round_off_float32(lon))


def _step_of(to: float | str) -> float:
    try:
        step = float(to)
    except (ValueError, OverflowError):
        raise WxError(
            f"No grid is named {to!r}. Give a step in degrees such as 1.5, a Gaussian grid such as "
            "F80, O96 or N320, or a HEALPix grid such as H64."
        ) from None
    if isinstance(to, bool) or not isfinite(step) or not 1e-6 < step <= _LARGEST_STEP:
        raise WxError(f"A grid cannot have a step of {to}. Give 0.05 to {_LARGEST_STEP} degrees.")
    return step


def _regular_grid(step: float, poles: bool) -> Grid:
    intervals = round(180 / step)
    _check_size(f"of {step:g} degrees", 2 * intervals * (intervals + poles))
    if abs(intervals * step / 180 - 1) > 1e-5:
        raise WxError(
            f"A step of {step:g} degrees does not divide the 180 from pole to pole. "
            f"The nearest that does is {180 / intervals:.7g}."
        )
    rows = np.arange(intervals + 1) if poles else np.arange(intervals) + 0.5
    return _rectilinear(90 - rows * 180 / intervals, np.arange(2 * intervals) * 180 / intervals)


def _rectilinear(lat: Floats, lon: Floats) -> Grid:
    return RectilinearGrid(round_off_float32(lat), round_off_float32(lon))


def _reduced_gaussian(row_lengths: Indices) -> Grid:
    rows, places = expand(row_lengths)
    lat = round_off_float32(gaussian_rows(len(row_lengths) // 2))[rows]
    return PointGrid(lat, round_off_float32(places * 360 / row_lengths[rows]))


def _check_size(name: str, points: int) -> None:
    if points > MAX_POINTS:
        raise WxError(
            f"The grid {name} has {points:,} points, over the limit of {MAX_POINTS:,}. "
            "Choose a coarser one."
        )
