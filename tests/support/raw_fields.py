"""Fields written number by number with netCDF4 and zarr, and read by wx without a build."""

import warnings

import netCDF4
import numpy as np
import zarr

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.detect import open_format
from wx_assets.sources.model.protocol import Box
from wx_assets.sources.stores.zarr_blocks import zarr_blocks
from wx_catalog.storage.location import locate
from wx_training import WxError

DIMS = ("time", "lat", "lon")
HOURS = {"units": "hours since 2001-01-01"}


def _axes(shape, times, time_attrs):
    yield "time", np.arange(shape[0]) if times is None else times, time_attrs
    yield "lat", np.linspace(60, -60, shape[1]), {"units": "degrees_north"}
    yield "lon", np.arange(shape[2]) * 5.0, {"units": "degrees_east"}


def write_raw_netcdf(
    path, stored, attrs, *, kind="NETCDF4", steps=None, times=None, time_attrs=HOURS, **creation
):
    """A variable `v` that holds `stored` at `steps`, and is never written at the others."""
    attrs = dict(attrs)
    creation.setdefault("fill_value", attrs.pop("_FillValue", None))
    with netCDF4.Dataset(path, "w", format=kind) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of attributes in another type, which is the point.
        for name, values, axis_attrs in _axes(stored.shape, times, time_attrs):
            file.createDimension(name, None if name == "time" else len(values))
            axis = file.createVariable(name, "f8", (name,))
            axis.setncatts(axis_attrs)
            axis[:] = values
        variable = file.createVariable("v", stored.dtype, DIMS, **creation)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attrs)
        for step in range(len(stored)) if steps is None else steps:
            variable[step] = stored[step]
    return path


def add_zarr_array(group, name, stored, attrs, dims=DIMS, *, steps=None, **creation):
    attrs = {key: np.asarray(value).tolist() for key, value in attrs.items()}
    if group.metadata.zarr_format == 2:
        attrs["_ARRAY_DIMENSIONS"] = list(dims)
    else:
        creation["dimension_names"] = dims
    creation.setdefault("chunks", (1, *stored.shape[1:]) if stored.ndim > 1 else stored.shape)
    array = group.create_array(
        name, shape=stored.shape, dtype=stored.dtype, attributes=attrs, **creation
    )
    written = slice(None) if steps is None else list(steps)
    array[written] = stored[written]


def write_raw_zarr(path, stored, attrs, *, version=2, times=None, time_attrs=HOURS, **creation):
    """As `write_raw_netcdf`. Returns the group."""
    group = zarr.create_group(path, zarr_format=version)
    for name, values, axis_attrs in _axes(stored.shape, times, time_attrs):
        add_zarr_array(group, name, values, axis_attrs, (name,))
    add_zarr_array(group, "v", stored, attrs, **creation)
    return group


def read_raw(path, **options):
    """The piece of a file's or a store's only variable, and its values (time, lat, lon)."""
    options = ReadOptions(**options)
    if path.is_dir():
        location = locate(str(path), root=path.parent, anonymous=False)
        *blocks, rest = zarr_blocks(location, "store", options, Selection())
        return read_only_piece((blocks or [rest])[0].content)
    with path.open("rb") as file, open_format(file, path.name, options, path, None) as source:
        return read_only_piece(source)


def read_only_piece(source):
    contents = source.describe()
    if contents.refused:
        raise WxError(*contents.refused.values())
    (piece,) = contents.pieces
    out = np.empty((len(piece.times), 1, len(piece.lat), len(piece.lon)), np.float32)
    first = piece.steps[0] if piece.steps else 0
    source.read(piece.address or piece.name, Box(slice(first, first + len(out)), [0]), out)
    return piece, out[:, 0]


def described(path, **options):
    """What the header of one file says."""
    options = ReadOptions(**options)
    with path.open("rb") as file, open_format(file, path.name, options, path, None) as source:
        return source.describe()
