"""The archives that the build benchmarks start from, each with a wx.yaml beside its `data`."""

import json
import os

import h5py
import numpy as np
import pandas as pd

from benchmarks.workloads import WORKLOADS, blocks, packed_frames, times

MODULUS_FILES = 4
SURFACE = {"t2m": "2t", "skt": "skt", "d2m": "2d"}  # By their names in NetCDF, and in GRIB.
LEVELS = range(50, 1050, 50)
STEPS = {name: each.shape[0] for name, each in WORKLOADS.items()} | {"netcdf": 236, "grib": 724}


def write_settings(folder):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    config = {"datasets": {"era5": {"source": "data", "splits": {"train": [None, None]}}}}
    (folder / "wx.yaml").write_text(json.dumps(config))


def write_hdf5(folder, shape, first=0, files=MODULUS_FILES, stamps=None):
    """Contiguous yearly-style HDF5 with random values, from step `first` on."""
    write_settings(folder)
    random = np.random.default_rng(first)
    stamps = times(first + shape[0]) if stamps is None else stamps
    for steps in np.array_split(np.arange(first, first + shape[0]), files):
        with h5py.File(folder / f"data/part{steps[0]:07}.h5", "w") as file:
            file["timestamp"] = stamps[steps].astype(np.float64)
            fields = file.create_dataset("fields", (len(steps), *shape[1:]), np.float32)
            for span in blocks(fields.shape):
                fields[span] = random.random((span.stop - span.start, *shape[1:]), np.float32)
    os.sync()


def write_like_copernicus(path, stamps, fields):
    """NetCDF-4 as the Climate Data Store writes it: shuffled and deflated, in default chunks."""
    import netCDF4

    height, width = next(iter(fields.values())).shape[1:]
    axes = {
        "valid_time": (stamps.astype(np.int64), "time", "seconds since 1970-01-01"),
        "latitude": (np.linspace(90, -90, height), "latitude", "degrees_north"),
        "longitude": (np.arange(width) * 360 / width, "longitude", "degrees_east"),
    }
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"GRIB_centre": "ecmf", "Conventions": "CF-1.7"})
        file.createVariable("number", "i8").standard_name = "realization"
        file["number"][...] = 0
        for name, (values, standard_name, units) in axes.items():
            file.createDimension(name, len(values))
            axis = file.createVariable(name, values.dtype, name)
            axis.setncatts({"standard_name": standard_name, "long_name": name, "units": units})
            axis[:] = values
        file.createVariable("expver", str, "valid_time")[:] = np.full(len(stamps), "0001", object)
        for name, values in fields.items():
            variable = file.createVariable(
                name, "f4", tuple(axes), zlib=True, complevel=1, fill_value=np.nan
            )
            variable.setncatts({"units": "K", "long_name": name, "coordinates": "number expver"})
            variable.setncatts({f"GRIB_key{number}": number for number in range(28)})
            variable[:] = values


def by_month(count):
    stamps = times(count)
    return np.split(stamps, np.flatnonzero(np.diff(stamps.astype("datetime64[M]"))) + 1)


def write_netcdf(folder):
    """Two months of three variables at 0.25°, with a file for each month and variable: 2.9 GB."""
    write_settings(folder)
    for seed, name in enumerate(SURFACE):
        frames = packed_frames((STEPS["netcdf"], 1, 721, 1440), seed)
        for stamps in by_month(STEPS["netcdf"]):
            values = np.array([next(frames)[0] for _ in stamps])
            month = stamps[0].astype("datetime64[M]")
            write_like_copernicus(folder / f"data/{name}_{month}.nc", stamps, {name: values})


def write_grib(folder, steps=STEPS["grib"]):
    """Half a year on 20 levels at 1.5°, in monthly files with CCSDS packing: 14,480 messages."""
    import eccodes

    write_settings(folder)
    message = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    keys = {
        "shortName": "t",
        "Ni": 240,
        "Nj": 121,
        "latitudeOfFirstGridPointInDegrees": 90.0,
        "latitudeOfLastGridPointInDegrees": -90.0,
        "longitudeOfLastGridPointInDegrees": 358.5,
        "iDirectionIncrementInDegrees": 1.5,
        "jDirectionIncrementInDegrees": 1.5,
        "packingType": "grid_ccsds",
        "bitsPerValue": 16,
    }
    for key, value in keys.items():
        eccodes.codes_set(message, key, value)
    frames = packed_frames((steps, len(LEVELS), 121, 240))
    for stamps in by_month(steps):
        with (folder / f"data/{stamps[0].astype('datetime64[M]')}.grib").open("wb") as file:
            for time in pd.to_datetime(stamps):
                eccodes.codes_set(message, "dataDate", int(f"{time:%Y%m%d}"))
                eccodes.codes_set(message, "dataTime", 100 * time.hour)
                for level, field in zip(LEVELS, next(frames), strict=True):
                    eccodes.codes_set(message, "level", level)
                    eccodes.codes_set_values(message, field.ravel())
                    eccodes.codes_write(message, file)


def write_small_files(folder, count=2000, first=0):
    """A file from the Climate Data Store for each step, of one variable at 5.625°."""
    write_settings(folder)
    frames = packed_frames((count, 1, 32, 64), first)
    for step, stamp in enumerate(times(first + count)[first:], first):
        write_like_copernicus(folder / f"data/{step:06}.nc", stamp[None], {"t2m": next(frames)})


WRITERS = {
    "large": lambda folder: write_hdf5(folder, WORKLOADS["large"].shape),
    "small": lambda folder: write_hdf5(folder, WORKLOADS["small"].shape),
    "netcdf": write_netcdf,
    "grib": write_grib,
    "files": write_small_files,
}
