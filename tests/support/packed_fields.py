"""Fields that were once packed, as archives deliver them, and how the manual reads `compact`."""

import re

import numpy as np
import xarray as xr
from archives import ROOT


def smooth(shape, low, high, seed=0):
    """A float64 field (lat, lon) that spans `low` to `high`, and varies little between points."""
    field = np.random.default_rng(seed).standard_normal(shape).cumsum(0).cumsum(1)
    return low + (high - low) * (field - field.min()) / np.ptp(field)


def as_grib(field):
    """As ecCodes gives it: a float32 reference, and 16 bits of steps that are a power of two."""
    reference = np.float32(field.min())
    step = 2.0 ** np.ceil(np.log2(np.ptp(field) / 65535))
    return (reference + np.rint((field - reference) / step) * step).astype(np.float32)


def as_packed_netcdf(field, dtype):
    """As xarray gives int16 whose `scale_factor` and `add_offset` have this type."""
    scale = dtype(1.1 * np.ptp(field) / 65533)
    offset = dtype(field.min() + 0.53 * np.ptp(field))
    return (np.rint((field - offset) / scale).astype(dtype) * scale + offset).astype(np.float32)


def awkward_fields(shape):
    """Fields (channel, lat, lon) of every kind. The first four are on a lattice."""
    random = np.random.default_rng(1)
    specials = [np.nan, -np.inf, -0.0, 0.0, 1e-45, -1e-40, 1e-18]
    holed = as_grib(smooth(shape, -30, 40))
    holed.flat[: len(specials)] = specials[: holed.size]
    huge = as_grib(smooth(shape, 220, 310))
    huge.flat[:4] = [2.0**100, 3e38, np.inf, -3e38][: huge.size]
    any_bits = random.integers(0, 2**32, shape, np.uint32).view(np.float32)
    any_bits[np.isnan(any_bits)] = np.nan
    fields = [
        as_grib(smooth(shape, 2e6, 3e7)),
        as_packed_netcdf(smooth(shape, 220, 310), np.float32),
        as_packed_netcdf(smooth(shape, -30, 40), np.float64),
        holed,
        huge,
        any_bits,
        as_grib(smooth(shape, 1e-42, 1e-39)),
        smooth(shape, -1, 1),
        np.full(shape, 7.5),
        np.full(shape, np.nan),
    ]
    return np.array(fields, np.float32)


def read_compact_by_xarray(store_path):
    """Run the three lines that the manual gives, and return the values of the first eight times."""
    page = (ROOT / "docs/reference/encodings.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.S)
    names = {"xr": xr, "store_path": store_path}
    with np.errstate(over="ignore"):
        exec(code, names)
    return names["fields"].values
