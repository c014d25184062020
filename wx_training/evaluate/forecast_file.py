"""Writing a forecast, whole or not at all, in the format that the suffix of its path names."""

import shutil
import warnings
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from typing import Any

import xarray as xr
from rich.filesize import decimal

from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_memory
from wx_catalog.storage.atomic import atomic_write, explaining_write_faults, sync, temporary_beside

_NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5")  # NetCDF-4 is HDF5.
_ZARR_SUFFIX = ".zarr"
_ZARR_MARKERS = ("zarr.json", ".zgroup")
_COPIES_IN_MEMORY = 4
_CHUNK_BYTES = 16 << 20
_TIMES_IN_CHUNK = 4096
_MAP_AXES = ("lat", "lon", "y", "x", "point")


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


def check_size(path: Path, size: int, *, is_in_parts: bool = False) -> None:
    """Refuse forecasts of `size` bytes that would not fit into memory. Only Zarr takes parts."""
    is_zarr = path.suffix.lower() == _ZARR_SUFFIX
    if not (is_zarr and is_in_parts) and size * _COPIES_IN_MEMORY > usable_memory():
        advice = "End --to in .zarr" if is_in_parts else "Lower --lead-hours or --members"
        raise WxError(f"{path}: {decimal(size)} of forecasts do not fit into memory. {advice}.")


def write_forecast(parts: Iterable[xr.Dataset], path: Path) -> None:
    """Write Zarr if `path` ends in .zarr, and else NetCDF-4. What was there is replaced.

    The `parts` follow each other along `time`.
    """
    with explaining_write_faults(path):
        if path.suffix.lower() == _ZARR_SUFFIX:
            _write_zarr(parts, path)
        else:
            whole = xr.concat(
                list(parts), "time", data_vars="minimal", coords="minimal", compat="override"
            )
            _write_netcdf(whole, path)


def _write_netcdf(forecast: xr.Dataset, path: Path) -> None:
    # It is made in memory, because HDF5 cannot close a file after the disk has filled.
    encoding = {name: {"_FillValue": None} for name in forecast.coords}
    content = forecast.to_netcdf(engine="h5netcdf", encoding=encoding)
    with atomic_write(path) as file:
        file.write(content)


def _write_zarr(parts: Iterable[xr.Dataset], path: Path) -> None:
    staging = temporary_beside(path)
    replaced = temporary_beside(path)
    try:
        for name, content in _zarr_files(parts):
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


def _zarr_files(parts: Iterable[xr.Dataset]) -> Iterator[tuple[str, bytes]]:
    """The store's files with their names. On a disk, Zarr's threads would write on after a failure.

    No chunk of a forecast spans two parts, so each is given up as soon as it is made.
    """
    from zarr.storage import MemoryStore

    files: dict[str, Any] = {}
    for number, part in enumerate(parts):
        in_time = [str(name) for name in part.data_vars if "time" in part[name].dims]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            if number == 0:
                encoding = {name: {"chunks": _chunks(part[name])} for name in in_time}
                encoding["time"] = {"chunks": (_TIMES_IN_CHUNK,)}
                part.to_zarr(MemoryStore(files), encoding=encoding)
            else:
                part.to_zarr(MemoryStore(files), append_dim="time")
        for name in list(files):
            if name.startswith(tuple(f"{variable}/c/" for variable in in_time)):
                yield name, files.pop(name).to_bytes()
    for name, content in files.items():
        yield name, content.to_bytes()


def _chunks(variable: xr.DataArray) -> tuple[int, ...]:
    """One time, and as many of the other axes as fit, from the last on. A field is never cut."""
    lengths = dict(variable.sizes) | {"time": 1}
    for dim in variable.dims:
        if 4 * prod(lengths.values()) > _CHUNK_BYTES and dim not in _MAP_AXES:
            lengths[dim] = 1
    return tuple(lengths.values())
