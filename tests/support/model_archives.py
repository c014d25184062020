"""The same random weather in each format, on each grid of `model_grids`.

Weather is a mapping from variables to float64 (time, point). Each value is a whole multiple of a
power of two, so every format holds it exactly.
"""

import warnings
import zipfile
from typing import NamedTuple

import eccodes
import h5py
import numpy as np
import xarray as xr
from model_grids import Boxes, Healpix, Rotated, Stations


class Variable(NamedTuple):
    units: str
    lowest: float
    step: float  # Between two values.
    steps: int
    grib_parameter: int


VARIABLES = {
    "t2m": Variable("K", 270, 2**-7, 3000, 167),
    "d2m": Variable("K", 265, 2**-7, 3000, 168),
    "msl": Variable("Pa", 99_000, 1, 3000, 151),
    "tp": Variable("kg m-2", 0, 2**-9, 3000, 228228),
    "ptype": Variable("1", 1, 2, 3, 260015),
}
HOUR = np.timedelta64(1, "h")


def random_weather(grid, steps, missing_share, chance):
    shape = (steps, len(grid.lat))
    weather = {}
    for name, variable in VARIABLES.items():
        values = variable.lowest + variable.step * chance.integers(variable.steps, size=shape)
        weather[name] = np.where(chance.random(shape) < missing_share, np.nan, values)
    weather["tp"][weather["tp"] < 1] = 0
    return weather


def write_archive(folder, file_format, grid, times, weather):
    """Write a file for each year, and return the options that the source needs."""
    folder.mkdir(parents=True, exist_ok=True)
    years = times.astype("M8[Y]")
    for year in np.unique(years):
        fields = {name: values[years == year] for name, values in weather.items()}
        FORMATS[file_format](folder / str(year), grid, times[years == year], fields)
    if file_format == "hdf5":
        return {"units": {name: VARIABLES[name].units for name in weather}}
    return {}


def as_xarray(grid, times, weather):
    """With the coordinates that CF asks of this kind of grid."""
    lat, lon = grid.lat[grid.whole], grid.lon[grid.whole]
    if grid.whole.ndim == 1:
        dims = ({Stations: "station", Healpix: "cell", Boxes: "values"}[type(grid)],)
        coords = {"lat": (dims, lat), "lon": (dims, lon)}
    elif isinstance(grid, Rotated):
        dims = ("y", "x")
        coords = {"lat": (dims, lat), "lon": (dims, lon)}
    else:
        dims = ("lat", "lon")
        coords = {"lat": lat[:, 0], "lon": lon[0]}
    dataset = xr.Dataset(coords={"time": times.astype("M8[ns]"), **coords})
    dataset.lat.attrs["units"], dataset.lon.attrs["units"] = "degrees_north", "degrees_east"
    for name, values in weather.items():
        fields = values[:, grid.whole].astype(np.float32)
        dataset[name] = (("time", *dims), fields, {"units": VARIABLES[name].units})
    if isinstance(grid, Healpix):
        definition = {"healpix_nside": grid.side, "healpix_order": "ring"}
        dataset = dataset.drop_vars(["lat", "lon"])
        dataset.coords["crs"] = ((), 0, {"grid_mapping_name": "healpix", **definition})
        for name in weather:
            dataset[name].attrs["grid_mapping"] = "crs"
    return dataset.transpose("station", ...) if isinstance(grid, Stations) else dataset


def write_netcdf3(stem, grid, times, weather):
    """Packed. Rows run from south to north, and the globe starts at the date line."""
    dataset = as_xarray(grid, times, weather)
    if "lat" in dataset.dims:
        lon = dataset.lon.copy(data=(dataset.lon.values + 180) % 360 - 180)
        dataset = dataset.assign_coords(lon=lon).sortby(["lat", "lon"])
    for name in weather:
        variable = VARIABLES[name]
        packing = {"scale_factor": float(variable.step), "add_offset": float(variable.lowest)}
        dataset[name].encoding = {"dtype": "int16", "_FillValue": -32767, **packing}
    dataset.to_netcdf(stem.with_suffix(".nc"), engine="netcdf4", format="NETCDF3_64BIT")


def write_netcdf4(stem, grid, times, weather):
    """Compressed, in chunks that are longer than a shard."""
    encoding = {name: {"zlib": True} for name in weather}
    dataset = as_xarray(grid, times, weather)
    dataset.to_netcdf(stem.with_suffix(".nc"), engine="netcdf4", encoding=encoding)


def write_zip(stem, grid, times, weather):
    write_netcdf4(stem, grid, times, weather)
    with zipfile.ZipFile(stem.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(stem.with_suffix(".nc"), "data.nc")
    stem.with_suffix(".nc").unlink()


def write_zarr(stem, grid, times, weather):
    with warnings.catch_warnings(action="ignore"):
        as_xarray(grid, times, weather).to_zarr(stem.with_suffix(".zarr"), consolidated=False)


def write_hdf5(stem, grid, times, weather):
    lat, lon = grid.lat[grid.whole], grid.lon[grid.whole]
    has_axes = isinstance(grid, Boxes) and grid.whole.ndim == 2
    with h5py.File(stem.with_suffix(".h5"), "w") as file:
        file["fields"] = np.stack([*weather.values()], axis=1)[..., grid.whole].astype(np.float32)
        file["timestamp"] = times.astype("M8[s]").astype(np.float64)
        file["channel"] = np.array([*weather], "S")
        file["lat"], file["lon"] = (lat[:, 0], lon[0]) if has_axes else (lat, lon)


def write_grib(stem, grid, times, weather):
    """Precipitation is a sum over the first six hours of a forecast, and all else an analysis."""
    with stem.with_suffix(".grib2").open("wb") as file:
        for name, fields in weather.items():
            message = _grib_on(grid)
            keys = {"paramId": VARIABLES[name].grib_parameter, "missingValue": 1e30}
            keys |= {"bitmapPresent": int(np.isnan(fields).any())}
            eccodes.codes_set_key_vals(message, keys)
            hours = 6 if name == "tp" else 0
            for time, field in zip(times, fields, strict=True):
                start = (time - hours * HOUR).astype("M8[s]").item()
                keys = {"dataDate": int(f"{start:%Y%m%d}"), "dataTime": 100 * start.hour}
                eccodes.codes_set_key_vals(message, keys | {"endStep": hours, "bitsPerValue": 16})
                eccodes.codes_set_values(message, np.nan_to_num(field, nan=1e30))
                eccodes.codes_write(message, file)
            eccodes.codes_release(message)


def _grib_on(grid):
    if isinstance(grid, Healpix):
        sample = "GRIB2"
        keys = {"gridType": "healpix", "Nside": grid.side, "ordering": 0}
        keys["longitudeOfFirstGridPointInDegrees"] = 45.0
    elif isinstance(grid, Rotated):
        sample = "rotated_ll_sfc_grib2"
        keys = _grib_axes(grid.y, grid.x)
        keys["latitudeOfSouthernPoleInDegrees"] = grid.tilt - 90.0
        keys["longitudeOfSouthernPoleInDegrees"] = float(grid.turn)
    elif grid.whole.ndim == 2:
        sample = "regular_ll_sfc_grib2"
        keys = _grib_axes(grid.lat[grid.whole[:, 0]], grid.lon[grid.whole[0]])
    else:
        sample = "reduced_gg_pl_32_grib2"
        keys = {"N": len(grid.rows) // 2, "Nj": len(grid.rows), **_grib_corners(grid.lat, grid.lon)}
        keys |= {"level": 0, "typeOfLevel": "surface"}
    message = eccodes.codes_grib_new_from_samples(sample)
    for key, value in keys.items():
        eccodes.codes_set(message, key, value)
    if "N" in keys:
        eccodes.codes_set_array(message, "pl", [len(row) for row in grid.rows])
    eccodes.codes_set(message, "numberOfDataPoints", len(grid.lat))
    eccodes.codes_set_values(message, np.zeros(len(grid.lat)))
    return message


def _grib_axes(lat, lon):
    return _grib_corners(lat, lon) | {
        "Ni": len(lon),
        "Nj": len(lat),
        "iDirectionIncrementInDegrees": float(lon[1] - lon[0]),
        "jDirectionIncrementInDegrees": float(lat[0] - lat[1]),
    }


def _grib_corners(lat, lon):
    return {
        "latitudeOfFirstGridPointInDegrees": float(lat.max()),
        "latitudeOfLastGridPointInDegrees": float(lat.min()),
        "longitudeOfFirstGridPointInDegrees": float(lon.min()),
        "longitudeOfLastGridPointInDegrees": float(lon.max()),
    }


FORMATS = {
    "netcdf3": write_netcdf3,
    "netcdf4": write_netcdf4,
    "hdf5": write_hdf5,
    "grib": write_grib,
    "zarr": write_zarr,
    "zip": write_zip,
}
