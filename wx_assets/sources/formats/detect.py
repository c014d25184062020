"""Telling formats apart by content, and opening a file as a `Source`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.netcdf import NetCDF, hdf5_arrays
from wx_assets.sources.formats.netcdf3 import classic_arrays
from wx_assets.sources.formats.yearly import YearlyHDF5, is_yearly, open_hdf5
from wx_assets.sources.formats.zipped import Zipped
from wx_assets.sources.model.protocol import Source
from wx_catalog.errors import WxError, missing_extra
from wx_catalog.storage.client import FileStatus

_HEAD_BYTES = 4104
_UNSUPPORTED = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it",
    b"BZh": "is compressed with bzip2. Unpack it",
    b"\xfd7zXZ": "is compressed with xz. Unpack it",
    b"\x0e\x03\x13\x01": "is HDF4. Convert it with `h4tonccf_nc4`",
    b"PK\x03\x04": "is a zip inside a zip. Unpack it",
    b"version https://git-lfs": "is only a Git LFS pointer. Run `git lfs pull`",
}


@contextmanager
def open_format(
    file: BinaryIO, name: str, options: ReadOptions, path: Path | None, status: FileStatus | None
) -> Iterator[Source]:
    """`path` is given for a local file, and `status` for any that is not in a zip."""
    head = file.read(_HEAD_BYTES)
    if head[:4] in (b"CDF\x01", b"CDF\x02", b"CDF\x05"):
        arrays = classic_arrays(file)
        yield NetCDF(lambda: {"": arrays}, arrays.__getitem__, options, "NetCDF-3")
    elif _is_hdf5(head):
        with open_hdf5(path or file) as hdf5:
            if is_yearly(hdf5, options):
                yield YearlyHDF5(hdf5, name, options, is_local=path is not None)
            else:
                with hdf5_arrays(hdf5) as (groups, array):
                    yield NetCDF(groups, array, options, "NetCDF-4")
    elif head.startswith(b"PK\x03\x04") and status:
        open_member = partial(open_format, options=options, path=None, status=None)
        with Zipped(file, status, open_member) as zipped:
            yield zipped
    else:
        yield _grib(file, head, options)


def _grib(file: BinaryIO, head: bytes, options: ReadOptions) -> Source:
    """The last format to try, as a bulletin's heading may come before its first message."""
    cause = next((cause for mark, cause in _UNSUPPORTED.items() if head.startswith(mark)), None)
    if cause or not re.search(rb"\AGRIB|GRIB...[\x01\x02]", head, re.DOTALL):
        unknown = "is not NetCDF, HDF5, GRIB or a zip of them" if head else "is empty"
        raise WxError(f"{cause or unknown + '. Fetch it again'}, or move it out of the source.")
    try:
        from wx_assets.sources.formats.grib import Grib
    except ImportError as error:
        raise missing_extra("is GRIB, which", "grib") from error
    return Grib(file, options)


def _is_hdf5(head: bytes) -> bool:
    return any(head.startswith(b"\x89HDF\r\n\x1a\n", at) for at in (0, 512, 1024, 2048, 4096))
