"""Writing a forecast, whole or not at all, in the format that the suffix of its path names."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import xarray as xr

from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import atomic_write, explaining_write_faults, sync, temporary_beside

_NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5")  # NetCDF-4 is HDF5.
_ZARR_SUFFIX = ".zarr"
_ZARR_MARKERS = ("zarr.json", ".zgroup")


def check_destination(path: Path) -> None:
    """Refuse a suffix that names another format, and a folder that is not a Zarr store."""
    suffix = path.suffix.lower()
    names_a_format = suffix[1:2].isalpha()  # That of "forecast.2024" does not.
    if names_a_format and suffix not in (*_NETCDF_SUFFIXES, _ZARR_SUFFIX):
        raise WxError(
            f"{path}: wx writes no {suffix} files. End the name in .nc for NetCDF, or in .zarr."
        )
    is_store = suffix == _ZARR_SUFFIX and any((path / name).exists() for name in _ZARR_MARKERS)
    if path.is_dir() and not is_store:
        raise WxError(f"{path}: is a folder. Name a file with --to, such as {path}/forecast.nc.")


def write_forecast(forecast: xr.Dataset, path: Path) -> None:
    """Write Zarr if `path` ends in .zarr, and else NetCDF-4. What was there is replaced."""
    with explaining_write_faults(path):
        if path.suffix.lower() == _ZARR_SUFFIX:
            _write_zarr(forecast, path)
        else:
            _write_netcdf(forecast, path)


def _write_netcdf(forecast: xr.Dataset, path: Path) -> None:
    # It is made in memory, because HDF5 cannot close a file after the disk has filled.
    encoding = {name: {"_FillValue": None} for name in forecast.coords}
    content = forecast.to_netcdf(engine="h5netcdf", encoding=encoding)
    with atomic_write(path) as file:
        file.write(content)


def _write_zarr(forecast: xr.Dataset, path: Path) -> None:
    staging = temporary_beside(path)
    replaced = temporary_beside(path)
    try:
        for name, content in _zarr_files(forecast).items():
            with atomic_write(staging / name) as file:
                file.write(content)
        if path.exists():
            path.rename(replaced)
        staging.rename(path)
        sync(path.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if replaced.exists() and not path.exists():
            replaced.rename(path)
        elif replaced.is_dir() and not replaced.is_symlink():
            shutil.rmtree(replaced, ignore_errors=True)
        else:
            replaced.unlink(missing_ok=True)


def _zarr_files(forecast: xr.Dataset) -> dict[str, bytes]:
    """The store's files by name. On a disk, Zarr's threads would write on after a failure."""
    from zarr.storage import MemoryStore

    files: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        forecast.to_zarr(MemoryStore(files))
    return {name: content.to_bytes() for name, content in files.items()}
