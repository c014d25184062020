"""A damaged NetCDF-3 file gives values or a WxError."""

import io

import numpy as np
import pytest
from fuzzing import fuzz, mutated
from raw_fields import write_raw_netcdf

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.detect import open_format
from wx_assets.sources.formats.netcdf3 import read_netcdf3
from wx_assets.sources.model.found import naming_file
from wx_assets.sources.model.protocol import Box

KINDS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    stored = np.arange(3 * 3 * 5, dtype="i2").reshape(3, 3, 5)
    attrs = {"scale_factor": 0.5, "add_offset": np.float32(1), "_FillValue": -9, "units": "K"}
    attrs |= {"valid_range": np.int16([0, 40]), "missing_value": np.float32(-99)}
    folder = tmp_path_factory.mktemp("netcdf3")
    return [write_raw_netcdf(folder / k, stored, attrs, kind=k).read_bytes() for k in KINDS]


def read_everything(content):
    file = io.BytesIO(content)
    with naming_file("f.nc"), open_format(file, "f.nc", ReadOptions(), None, None) as source:
        for piece in source.describe().pieces:
            steps = 1 if piece.times is None else len(piece.times)
            channels = range(len(piece.channels))
            out = np.empty((steps, len(channels), len(piece.lat), len(piece.lon)), np.float32)
            if out.size:
                source.read(piece.address, Box(slice(0, steps), channels), out)


def test_any_bytes_give_values_or_an_error(files):
    fuzz(lambda generator: mutated(generator.choice(files), generator), read_everything, count=500)


@pytest.mark.parametrize(
    ("length", "cause"), [(0, "unlimited dimension of 'v' is not its first"), (4, "on top of")]
)
def test_a_wrong_length_in_the_header_is_noticed(files, length, cause):
    damaged = files[0].replace(b"lat\0" + (3).to_bytes(4), b"lat\0" + length.to_bytes(4), 1)
    with pytest.raises(ValueError, match=cause):
        read_netcdf3(io.BytesIO(damaged))
