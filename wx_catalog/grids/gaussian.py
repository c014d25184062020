"""The latitudes of Gaussian grids, and the row lengths of ECMWF's reduced ones."""

from functools import lru_cache

import numpy as np

from wx_catalog.errors import missing_extra
from wx_catalog.grids.rounding import SAME_DEGREES
from wx_catalog.grids.sphere import Floats, Indices

# The classic reduced grids, whose row lengths follow no formula. ecCodes has a sample of each.
CLASSIC_NUMBERS = (32, 48, 64, 80, 96, 128, 160, 200, 256, 320, 400, 512, 640, 1024, 1280, 2000)
_LARGEST_NUMBER = 4000


@lru_cache(maxsize=16)
def gaussian_rows(number: int) -> Floats:
    """The latitudes, north to south, of the grid with `number` rows from pole to equator."""
    from scipy.special import roots_legendre  # Slow to import.

    lat = np.rad2deg(np.arcsin(roots_legendre(2 * number)[0][::-1]))
    lat.flags.writeable = False
    return lat


def find_gaussian_rows(lat: Floats) -> tuple[int, Indices] | None:
    """The number of the Gaussian grid that has these falling latitudes, and their rows in it."""
    if len(lat) < 2:
        return None
    gaps = -np.diff(lat)
    estimate = 90 / np.median(gaps[gaps < 1.5 * gaps.min()]) - 0.25
    if estimate > _LARGEST_NUMBER:
        return None
    # Near enough, row r is (r + 3/4) spacings from its pole. Only the best fit is worked out.
    numbers = np.arange(max(int(0.985 * estimate), 1), int(1.005 * estimate) + 2)
    spacing = np.pi / (2 * numbers[:, None] + 0.5)
    colatitude = np.deg2rad(90 - lat)
    rows = np.rint(colatitude / spacing - 0.75).clip(0, 2 * numbers[:, None] - 1).astype(np.intp)
    guess = (rows + 0.75) * spacing
    guess += (spacing / np.pi) ** 2 / (8 * np.tan(guess))
    misfits = (np.abs(guess - colatitude) / spacing).max(axis=1)
    best = misfits.argmin()
    if misfits[best] > 0.01:
        return None
    number = int(numbers[best])
    if np.abs(gaussian_rows(number)[rows[best]] - lat).max() > 5 * SAME_DEGREES:
        return None
    return number, rows[best]


def octahedral_row_lengths(number: int) -> Indices:
    """How many points each row of the octahedral grid has."""
    northern = 20 + 4 * np.arange(number)
    return np.concatenate([northern, northern[::-1]])


def classic_row_lengths(number: int) -> Indices:
    """How many points each row of a classic reduced grid has. It is one of `CLASSIC_NUMBERS`."""
    try:
        import eccodes
    except ImportError:
        raise missing_extra(f"The grid N{number}", "grib") from None
    sample = eccodes.codes_grib_new_from_samples(f"reduced_gg_pl_{number}_grib2")
    try:
        return eccodes.codes_get_array(sample, "pl").astype(np.intp)
    finally:
        eccodes.codes_release(sample)
