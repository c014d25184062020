"""Telling formats apart by content, and opening a file as a `Source`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import h5py

from wx_assets.config.schema import ReadOptions
from wx_assets.sources.netcdf import NetCDF
from wx_assets.sources.protocol import Source
from wx_assets.sources.yearly import YearlyHDF5, is_yearly
from wx_training.errors import WxError

_UNSUPPORTED = {
    b"GRIB": "is GRIB, which wx does not read. Convert it with `grib_to_netcdf`",
    b"PK\x03\x04": "is a zip archive, which wx does not read. Unpack it",
    b"CDF\x05": "is NetCDF in the CDF-5 format. Convert it with `nccopy -k nc4`",
}


class UnreadableError(WxError):
    """A line for each file. A build goes on to name the others."""


@contextmanager
def open_source(path: Path, label: str, options: ReadOptions) -> Iterator[Source]:
    """Whatever goes wrong while the file is open becomes an error that names it."""
    try:
        with closing(_open(path, options)) as source:
            yield source
    except WxError as error:
        raise UnreadableError(f"{label}: {error}") from error
    except (OSError, ValueError, KeyError, IndexError, TypeError, RuntimeError) as error:
        raise UnreadableError(
            f"{label}: cannot be read ({error}). If it is damaged or cut short, "
            "fetch it again or move it out of the source."
        ) from error


def _open(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in (b"CDF\x01", b"CDF\x02"):
        return NetCDF(path, options, classic=True)
    if h5py.is_hdf5(path):
        if is_yearly(path, options):
            return YearlyHDF5(path, options)
        return NetCDF(path, options, classic=False)
    cause = _UNSUPPORTED.get(magic, "is neither NetCDF nor HDF5. Fetch it again")
    raise WxError(
        f"{cause if magic else 'is empty. Fetch it again'}, or move it out of the source."
    )
