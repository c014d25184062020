"""Describing one variable on a given time coordinate, without writing a file."""

import numpy as np

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.describe import describe
from wx_training import WxError


def array(dims, values, **attrs):
    values = np.asarray(values)
    return Array(dims, values.shape, values.dtype, attrs, values.__getitem__)


def describe_times(values, bounds=None, variable=None, options=None, beside=None, **attrs):
    """The piece of a variable `x` with the attributes `variable`. `attrs` are those of its times.

    `beside` are the attributes of a second variable.
    """
    fields = np.zeros((len(values), 2, 2), "f4")
    arrays = {
        "time": array(("time",), values, bounds="spans", **attrs),
        "lat": array(("lat",), [1.0, 0.0]),
        "lon": array(("lon",), [0.0, 1.0]),
        "x": array(("time", "lat", "lon"), fields, **variable or {}),
    }
    if bounds is not None:
        arrays["spans"] = array(("time", "two"), bounds)
    if beside is not None:
        arrays["y"] = array(("time", "lat", "lon"), fields, **beside)
    contents = describe({"": arrays}, ReadOptions(**options or {}), "NetCDF", probe=False)
    if "x" in contents.refused:
        raise WxError(contents.refused["x"])
    return contents.pieces[0]
