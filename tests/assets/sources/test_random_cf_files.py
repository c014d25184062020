"""Random NetCDF files and Zarr stores: wx reads the truth that was written, or refuses."""

import base64
import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from raw_fields import read_raw, write_raw_netcdf, write_raw_zarr

from wx_training import WxError

SHAPE = (4, 4, 6)
CLASSIC_TYPES = ["i1", "i2", "i4", "f4", "f8"]
ALL_TYPES = [*CLASSIC_TYPES, "u1", "u2", "u4", "i8"]
UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "hour": 3600, "days": 86400}
EPOCHS = {
    "1970-01-01": datetime(1970, 1, 1),
    "1900-01-01 00:00:00.0": datetime(1900, 1, 1),
    "1800-1-1 00:00:0.0": datetime(1800, 1, 1),
    "2000-03-15T06:00:00Z": datetime(2000, 3, 15, 6),
    "2000-03-15 06:00:00 +02:00": datetime(2000, 3, 15, 4),
    "2030-12-31 23:30": datetime(2030, 12, 31, 23, 30),
}


class RandomField:
    """Stored numbers with their attributes, and the physical values that they stand for."""

    def __init__(self, generator, types):
        self.generator = generator
        self.points = np.random.default_rng(generator.getrandbits(32))
        self.dtype = self.meant = np.dtype(generator.choice(types))
        self.attrs = {}
        if self.dtype in ("i1", "i2") and generator.random() < 0.3:
            self.attrs["_Unsigned"] = "true"
            self.meant = np.dtype(f"u{self.dtype.itemsize}")
        self.top = 30000 if self.meant.kind == "f" else min(np.iinfo(self.meant).max, 60000) - 20
        self.numbers = self.points.integers(0, self.top, SHAPE, endpoint=True).astype(self.meant)
        self.numbers.flat[:2] = 0, self.top
        self._pack()
        self.truth = self.physical(self.numbers.astype("f8"))
        self.spare = list(range(self.top + 2, self.top + 12))  # No real value is among these.
        for mark in (self._fill_value, self._missing_value, self._valid_range, self._nan):
            if generator.random() < 0.5:
                mark()

    @property
    def stored(self):
        return self.numbers.astype(self.dtype)

    def physical(self, number):
        return number * float(self.scale) + float(self.offset)

    def _pack(self):
        self.scale, self.offset = 1, 0
        if self.dtype.kind != "f" and self.generator.random() < 0.7:
            real = self.generator.choice([np.float32, np.float64])
            self.scale = real(self.generator.choice([0.01, 0.25, -0.5, 3.7]))
            self.attrs["scale_factor"] = self.scale
            if self.generator.random() < 0.6:
                self.offset = self.attrs["add_offset"] = real(self.generator.uniform(-300, 300))

    def _scatter(self):
        number = self.spare.pop()
        where = self.points.random(SHAPE) < 0.08
        self.numbers[where], self.truth[where] = number, np.nan
        return number

    def _as_stored(self, numbers):
        return np.array(numbers, self.meant).astype(self.dtype)[()]

    def _fill_value(self):
        self.attrs["_FillValue"] = self._as_stored(self._scatter())

    def _missing_value(self):
        one = self._scatter()
        self.attrs["missing_value"] = self.generator.choice(
            [
                lambda: self._as_stored(one),
                lambda: self._as_stored([one, self._scatter()]),
                lambda: np.int32(one),
                lambda: str(one),
                lambda: np.float64(self.physical(one)),
            ]
        )()

    def _valid_range(self):
        self._scatter()
        if "scale_factor" in self.attrs and self.generator.random() < 0.5:
            limits = np.sort(self.physical(np.array([0, self.top]))).astype(type(self.scale))
        else:
            limits = self._as_stored([0, self.top])
        if self.generator.random() < 0.5:
            self.attrs["valid_range"] = limits
        else:
            self.attrs["valid_min"], self.attrs["valid_max"] = limits

    def _nan(self):
        if self.dtype.kind == "f":
            self.numbers[-1, -1], self.truth[-1, -1] = np.nan, np.nan

    def leave_unwritten(self):
        """Returns the steps to write."""
        step = self.generator.randrange(SHAPE[0])
        self.truth[step] = np.nan
        return [other for other in range(SHAPE[0]) if other != step]


def random_times(generator):
    """The arguments that write them, and their seconds since 1970."""
    unit, epoch = generator.choice(list(UNIT_SECONDS)), generator.choice(list(EPOCHS))
    start = datetime(generator.randint(1950, 2050), generator.randint(1, 12), 28)
    step = timedelta(hours=generator.choice([1, 6, 24]))
    moments = [start + number * step for number in range(SHAPE[0])]
    numbers = [(moment - EPOCHS[epoch]).total_seconds() / UNIT_SECONDS[unit] for moment in moments]
    attrs = {"units": f"{unit} since {epoch}"}
    if generator.random() < 0.5:
        attrs["calendar"] = generator.choice(["standard", "gregorian", "proleptic_gregorian"])
    seconds = np.array(moments, "M8[s]").astype(np.int64)
    return {"times": np.array(numbers), "time_attrs": attrs}, seconds


def random_netcdf(path, generator, times):
    kind = generator.choice(
        ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"] + 3 * ["NETCDF4"]
    )
    has_all_types = kind in ("NETCDF4", "NETCDF3_64BIT_DATA")
    field = RandomField(generator, ALL_TYPES if has_all_types else CLASSIC_TYPES)
    options = {}
    if kind == "NETCDF4":
        options = {"zlib": generator.random() < 0.5, "chunksizes": (1, 3, 4)}
        if "_FillValue" not in field.attrs and generator.random() < 0.4:
            options["fill_value"] = False
    shows_unwritten = kind == "NETCDF4" or "_FillValue" in field.attrs or field.dtype.itemsize > 1
    if shows_unwritten and generator.random() < 0.4:
        options["steps"] = field.leave_unwritten()
    write_raw_netcdf(path, field.stored, field.attrs, kind=kind, **times, **options)
    return field


def random_zarr(path, generator, times):
    field = RandomField(generator, ALL_TYPES)
    version = generator.choice([2, 3])
    attrs = dict(field.attrs)
    options = {}
    if "_FillValue" in attrs and generator.random() < 0.7:
        options["fill_value"] = attrs["_FillValue"]
        if generator.random() < 0.5:
            options["steps"] = field.leave_unwritten()
        if version == 2 or generator.random() < 0.2:
            del attrs["_FillValue"]
    if version == 3 and "_FillValue" in attrs and field.dtype.kind == "f":
        attrs["_FillValue"] = base64.b64encode(np.float64(attrs["_FillValue"])).decode()
    write_raw_zarr(path, field.stored, attrs, version=version, **times, **options)
    return field


@pytest.mark.parametrize(("write", "count"), [(random_netcdf, 80), (random_zarr, 30)])
def test_wx_agrees_with_the_truth_or_refuses(tmp_path, write, count):
    read = 0
    for seed in range(count):
        generator = random.Random(seed)
        times, seconds = random_times(generator)
        field = write(path := tmp_path / str(seed), generator, times)
        try:
            piece, values = read_raw(path)
        except WxError:
            continue
        about = f"Seed {seed}: {field.dtype} with {field.attrs} and {times}"
        np.testing.assert_allclose(values, field.truth, rtol=1e-6, atol=1e-4, err_msg=about)
        np.testing.assert_array_equal(piece.times, seconds, err_msg=about)
        read += 1
    assert read >= 0.75 * count
