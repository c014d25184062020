"""A point is missing exactly when its file says so, in NetCDF, HDF5 and Zarr."""

import base64

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from archives import assert_holds, weather, write_hdf5, write_netcdf
from numpy import float32 as f4
from numpy import nan
from raw_fields import add_zarr_array, read_raw, write_raw_netcdf, write_raw_zarr
from writers import write_anemoi

from wx_assets.sources.cf.packing import ValuePacking
from wx_assets.sources.model.protocol import Contents, TimePeriods
from wx_assets.sources.stores.blocks import contents_digest, select_steps
from wx_training import WxError


def i2(*numbers):
    return np.array(numbers, "i2")


def field(numbers, dtype, steps=1):
    """(time, lat, lon), with these numbers in each row."""
    return np.tile(np.array(numbers).astype(dtype), (steps, 2, 1))


def assert_rows(values, expected):
    np.testing.assert_allclose(values, np.broadcast_to(expected, values.shape), 1e-6, 1e-5)


TENTHS = {"scale_factor": f4(0.1)}
# The type, the stored numbers, the attributes, and the right values.
CORRECTED = {
    "range": ("i2", [0, 1000, 1001], TENTHS | {"valid_range": i2(0, 1000)}, [0, 100, nan]),
    "minimum": ("f4", [-1, 0, 9], {"valid_min": 0}, [nan, 0, 9]),
    "maximum as a double": ("f4", [0, 0.1, 0.2], {"valid_max": 0.1}, [0, 0.1, nan]),
    "maximum as a float": ("f8", [0, 0.7, 0.8], {"valid_max": f4(0.7)}, [0, 0.7, nan]),
    "range as text": ("f4", [0, 5, 101], {"valid_range": "0.f, 100.f"}, [0, 5, nan]),
    "range unpacked, as NCEP's": (
        "i2",
        [-32066, -31066, 5000],
        {"scale_factor": f4(1), "add_offset": f4(32066), "valid_range": f4([-700, 35000])},
        [0, 1000, nan],
    ),
    "a limit that packing rounds": (
        "i2",
        [-3, 5, -4],
        {"scale_factor": 0.3, "add_offset": 0.8, "valid_min": 0.0},
        [-0.1, 2.3, nan],
    ),
    "negative scale": (
        "i2",
        [0, 4, 5],
        {"scale_factor": -1.0, "valid_range": i2(4, 0)},
        [0, -4, nan],
    ),
    "negative scale, unpacked": (
        "i2",
        [0, 4, 5],
        {"scale_factor": -1.0, "valid_min": -4.0},
        [0, -4, nan],
    ),
    "unsigned range, as GOES's": (
        "i2",
        [1, -6, -5],
        {"_Unsigned": "true", "valid_range": i2(0, -6)},
        [1, 65530, nan],
    ),
    "bytes from 0 to 255": ("i1", [1, -56, -1], {"valid_range": i2(0, 255)}, [1, 200, 255]),
    "unsigned in capitals": ("i1", [1, -56], {"_Unsigned": "True"}, [1, 200]),
    "unsigned marker": ("i1", [-56, -1], {"_Unsigned": "true", "missing_value": 255}, [200, nan]),
    "markers as text": ("f4", [1, -999, -888], {"missing_value": "-999.f, -888"}, [1, nan, nan]),
    "a float marker on doubles": (
        "f8",
        [1, 1e20, f4(1e20)],
        {"missing_value": f4(1e20)},
        [1, nan, nan],
    ),
    "unpacked marker": ("i2", [1, -9999], TENTHS | {"missing_value": f4(-999.9)}, [0.1, nan]),
    "unpacked whole marker": ("i2", [1, -9990], TENTHS | {"missing_value": f4(-999)}, [0.1, nan]),
    "flags of sea ice": ("u1", [10, 254], TENTHS | {"flag_values": np.uint8([251, 254])}, [1, nan]),
    "integer scale": ("i2", [1, 30000], {"scale_factor": np.int16(10)}, [10, 300000]),
    "integer scale of floats": ("f4", [0.5, 1.5], {"scale_factor": np.int32(1)}, [0.5, 1.5]),
}
UNCHANGED = {
    "marker": ("i2", [1, -32767, -9], TENTHS | {"_FillValue": -9}, [0.1, -3276.7, nan]),
    "markers": ("f4", [1, -9, -8], {"missing_value": f4([-9, -8])}, [1, nan, nan]),
    "a double marker on floats": ("f4", [1, 1e20], {"missing_value": 1e20}, [1, nan]),
    "text that is no marker": ("f4", [0, 1], {"missing_value": "none"}, [0, 1]),
    "NaN and infinity": ("f4", [nan, np.inf], {}, [nan, np.inf]),
    "bytes have no default": ("u1", [0, 255], {}, [0, 255]),
    "categories": ("i1", [1, 2], {"flag_values": np.int8([1, 2]), "units": "1"}, [1, 2]),
    "a range of all but the marker": (
        "i2",
        [-32767, -32768],
        {"_FillValue": -32768, "valid_min": i2(-32767), "valid_max": i2(32767)},
        [-32767, nan],
    ),
}


@pytest.mark.parametrize("case", [*CORRECTED, *UNCHANGED])
def test_attributes_say_what_is_missing(tmp_path, case):
    dtype, numbers, attrs, expected = (CORRECTED | UNCHANGED)[case]
    for kind in ("NETCDF4", "NETCDF3_64BIT_DATA"):
        path = write_raw_netcdf(tmp_path / kind, field(numbers, dtype), attrs, kind=kind)
        piece, values = read_raw(path)
        assert_rows(values, expected)
        assert bool(piece.corrections) == (case in CORRECTED)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "f4", "f8"])
def test_values_are_unpacked_to_the_same_bits_as_by_xarray(dtype):
    stored = np.arange(1, 120, 7).astype(dtype)
    for scale in (None, f4(0.013), 0.013):
        for offset in (None, f4(273.15), 273.15):
            given = {"scale_factor": scale, "add_offset": offset}
            attrs = {key: value for key, value in given.items() if value is not None}
            expected = xr.decode_cf(xr.Dataset({"v": ("x", stored, attrs)})).v.values
            unpacked = ValuePacking.of(stored.dtype, attrs).unpack(stored)
            np.testing.assert_array_equal(unpacked, expected, strict=True)


class TestRangeInDoubt:
    stored = field(range(2000, 2040), "i2")
    packing = {"scale_factor": f4(0.01), "_FillValue": -1}

    @pytest.mark.parametrize("is_zarr", [False, True])
    def test_one_that_masks_most_values_needs_the_setting(self, tmp_path, is_zarr):
        write = write_raw_zarr if is_zarr else write_raw_netcdf
        write(path := tmp_path / "f", self.stored, self.packing | {"valid_range": i2(0, 100)})
        with pytest.raises(
            WxError, match="0 to 100, would mask most .* 20 to 20.39.*`valid_range`"
        ):
            read_raw(path)
        for setting in ("physical", "ignore"):
            assert_rows(read_raw(path, valid_range=setting)[1], self.stored * 0.01)
        assert np.isnan(read_raw(path, valid_range="stored")[1]).all()

    def test_flags_may_cover_most_of_a_map(self, tmp_path):
        stored = field([1, 2, 3, *[32700] * 20], "i2")
        path = write_raw_netcdf(tmp_path / "f", stored, {"valid_max": i2(100)})
        assert_rows(read_raw(path)[1], [1, 2, 3, *[nan] * 20])

    def test_floats_that_look_like_stored_numbers_need_the_setting(self, tmp_path):
        attrs = self.packing | {"valid_range": f4([0, 10000])}
        path = write_raw_netcdf(tmp_path / "f", field([100, 200, 32700], "i2"), attrs)
        with pytest.raises(WxError, match="may be of stored or of unpacked values"):
            read_raw(path)
        assert_rows(read_raw(path, valid_range="stored")[1], [1, 2, nan])

    @pytest.mark.parametrize("limits", [(9, 0), (0, 5, 9)])
    def test_a_malformed_one_is_refused(self, tmp_path, limits):
        path = write_raw_netcdf(tmp_path / "f", self.stored, {"valid_range": i2(*limits)})
        with pytest.raises(WxError, match="`valid_range: ignore`"):
            read_raw(path)
        assert_rows(read_raw(path, valid_range="ignore")[1], self.stored)


@pytest.mark.parametrize(("fill", "expected"), [(0, [nan, 10, -989.9]), (-9999, [0, 10, nan])])
def test_the_users_fill_value_is_unpacked_unless_it_only_fits_as_stored(tmp_path, fill, expected):
    attrs = {"scale_factor": 0.1, "add_offset": 10.0}
    path = write_raw_netcdf(tmp_path / "f", field([-100, 0, -9999], "i2"), attrs)
    assert_rows(read_raw(path, fill_value=fill)[1], expected)


class TestNeverWritten:
    def assert_only_written(self, values, steps, value=7):
        assert_rows(values[steps], value)
        assert np.isnan(np.delete(values, steps, 0)).all()

    @pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
    def test_records_of_every_type(self, tmp_path, dtype):
        stored = field([70, 70], dtype, steps=4)
        for kind in ("NETCDF4", "NETCDF3_64BIT_DATA"):
            path = write_raw_netcdf(tmp_path / kind, stored, TENTHS, kind=kind, steps=[0, 2])
            self.assert_only_written(read_raw(path)[1], [0, 2])

    @pytest.mark.parametrize(("dtype", "fill"), [("f4", False), ("i2", False), ("i1", None)])
    @pytest.mark.parametrize("steps", [[0, 3], [0, 1]])
    def test_chunks_that_no_fill_value_marks(self, tmp_path, dtype, fill, steps):
        stored = field([0, 7], dtype, steps=4)
        path = write_raw_netcdf(tmp_path / "f", stored, {}, steps=steps, fill_value=fill)
        piece, values = read_raw(path)
        self.assert_only_written(values, steps, [0, 7])
        assert piece.corrections == ["values that were never written are missing"]

    def test_the_default_of_unsigned_values_only_counts_for_a_whole_field(self, tmp_path):
        stored = field([7, -32767], "i2", steps=2)
        attrs = {"_Unsigned": "true"}
        path = write_raw_netcdf(tmp_path / "f", stored, attrs, kind="NETCDF3_CLASSIC", steps=[0])
        self.assert_only_written(read_raw(path)[1], [0], [7, 32769])

    @pytest.mark.parametrize(
        "creation", [{"chunks": (1, 1, 5, 8)}, {"fillvalue": -999}, {"virtual": True}]
    )
    def test_steps_of_yearly_hdf5(self, tmp_path, creation):
        data = weather(steps=4, channels="a")
        write_hdf5(path := tmp_path / "f.h5", data)
        with h5py.File(path, "a") as file:
            del file["fields"]
            if "virtual" in creation:
                file["part"] = np.full((2, 1, 5, 8), 7, "f4")
                layout = h5py.VirtualLayout(data.shape, "f4")
                layout[::2] = h5py.VirtualSource(file["part"])
                file.create_virtual_dataset("fields", layout)
            else:
                file.create_dataset("fields", data.shape, "f4", **creation)[::2] = 7
        piece, values = read_raw(path)
        self.assert_only_written(values, [0, 2])
        assert piece.corrections

    def test_a_whole_yearly_file_needs_no_correction(self, tmp_path):
        write_hdf5(path := tmp_path / "f.h5", weather(channels="a"), compression="gzip")
        piece, _ = read_raw(path)
        assert (piece.corrections, piece.address) == ([], None)

    def test_a_time_is_not_made_up(self, tmp_path):
        path = write_raw_netcdf(tmp_path / "f", field([1, 2], "f4", steps=2), {})
        with netCDF4.Dataset(path, "a") as file:
            file["v"][2] = 1
        with pytest.raises(WxError, match="gives no times"):
            read_raw(path)


class TestCoordinates:
    def test_neither_a_range_nor_a_marker_of_zero_applies(self, tmp_path):
        attrs = {"units": "hours since 1970-01-01", "missing_value": 0.0, "valid_max": 0.5}
        path = write_raw_netcdf(tmp_path / "f", field([1, 2], "f4", steps=2), {}, time_attrs=attrs)
        assert read_raw(path)[0].times.tolist() == [0, 3600]

    def test_a_missing_longitude_is_refused(self, site):
        path = write_raw_netcdf(site.data / "f", field([1, 2, 3], "f4", steps=2), {})
        with netCDF4.Dataset(path, "a") as file:
            file["lon"].missing_value = 10.0
        with pytest.raises(WxError, match="data/f: .*`lon`"):
            site.build()


class TestZarrFill:
    @pytest.mark.parametrize(("version", "fill"), [(2, 0), (3, -9)])
    def test_one_in_doubt_needs_the_setting_where_it_is_met(self, tmp_path, version, fill):
        write_raw_zarr(tmp_path / "a", field([1, 2], "f4"), {}, version=version, fill_value=fill)
        assert_rows(read_raw(tmp_path / "a")[1], [1, 2])
        path = tmp_path / "b"
        write_raw_zarr(path, field([fill, 2], "f4"), {}, version=version, fill_value=fill)
        with pytest.raises(WxError, match=f"hold {fill}, the array's Zarr fill value.*`zarr_fill"):
            read_raw(path)
        assert_rows(read_raw(path, zarr_fill="value")[1], [fill, 2])
        assert_rows(read_raw(path, zarr_fill="missing")[1], [nan, 2])
        assert_rows(read_raw(path, fill_value=fill)[1], [nan, 2])

    @pytest.mark.parametrize(
        ("version", "fill", "attrs", "expected"),
        [
            (2, -9, {}, [0, nan]),
            (2, 0, {"missing_value": -9}, [0, nan]),
            (2, 0, {"missing_value": 0}, [nan, -9]),
            (2, -9, {"units": "degrees"}, [0, nan]),
            (3, 0, {}, [0, -9]),
            (3, 0, {"_FillValue": base64.b64encode(np.float64(-9)).decode()}, [0, nan]),
        ],
    )
    def test_a_clear_one_is_not_overruled(self, tmp_path, version, fill, attrs, expected):
        stored = field([0, -9], "f4")
        write_raw_zarr(tmp_path / "s", stored, attrs, version=version, fill_value=fill)
        for options in ({}, {"zarr_fill": "value"}):
            assert_rows(read_raw(tmp_path / "s", **options)[1], expected)

    def test_settings_without_effect_are_warned_of(self, site):
        write_raw_zarr(site.data / "s", weather()[:, 0].values, {}, fill_value=nan)
        site.configure(source={"path": "data", "zarr_fill": "value", "valid_range": "ignore"})
        warnings = " ".join(site.warnings())
        assert "`zarr_fill` on its source has no effect" in warnings
        assert "`valid_range` on its source matches nothing" in warnings

    def test_a_changed_range_is_a_changed_block(self, site):
        stored = weather()[:, 0].values
        group = write_raw_zarr(site.data / "s", stored, {"valid_max": 999.0}, fill_value=nan)
        site.build()
        group["v"].attrs["valid_max"] = 102.0
        np.testing.assert_array_equal(site.built().to_xarray()[:, 0].isnull(), stored > 102)


def test_blocks_cut_periods_and_keep_them_out_of_fingerprints(tmp_path):
    piece, _ = read_raw(write_raw_netcdf(tmp_path / "f", field([1, 2], "f4", steps=3), {}))
    periods = TimePeriods(method="mean", starts=[0, 1, 2], ends=[1, 2, 3])
    mean = piece.model_copy(update={"periods": periods, "corrections": ["a cause"]})
    assert select_steps(mean, np.array([2])).periods.starts == [2]
    assert contents_digest(Contents(pieces=[mean])) == contents_digest(Contents(pieces=[piece]))


class TestLongTimeAxis:
    """Five days of an axis, of which the second to the fourth are written, as in ARCO-ERA5."""

    truth = weather(steps=20, channels="ab").values
    written = range(4, 16)
    stated = {
        "valid_time_start": "2001-01-02",
        "valid_time_stop": "2001-01-03",
        "valid_time_stop_era5t": "2001-01-04",
    }

    def store(self, site, steps=written):
        options = {"steps": steps, "fill_value": nan}
        group = write_raw_zarr(
            site.data / "s", self.truth[:, 0], {}, times=6 * np.arange(20), **options
        )
        add_zarr_array(group, "z", np.broadcast_to(self.truth[0, 1], (20, 5, 8)), {}, **options)
        return group

    def test_only_the_stated_period_is_taken(self, site):
        self.store(site).attrs.update(self.stated)
        ds = site.built(static="z")
        np.testing.assert_array_equal(ds.to_xarray()[:, 0], self.truth[4:16, 0])
        np.testing.assert_array_equal(ds.static["z"], self.truth[0, 1])
        assert "`valid_time_stop`" in site.warnings()[0]
        assert read_raw(site.data / "s")[0].preliminary == [False] * 8 + [True] * 4
        site.config.unlink()
        period = site.command_json("init", "data")["period"]
        assert period == ["2001-01-02T00:00", "2001-01-04T18:00"]

    def test_a_stated_period_that_the_values_belie_is_not(self, site):
        self.store(site, range(4, 20)).attrs.update(self.stated)
        assert len(read_raw(site.data / "s")[1]) == 16

    def test_a_static_field_comes_from_a_written_step(self, site):
        self.store(site)
        ds = site.built(static="z", period=["2001-01-01", "2001-01-03"])
        np.testing.assert_array_equal(ds.static["z"], self.truth[0, 1])


class TestStaticWithTimes:
    data = weather(steps=12, channels="az")

    def with_z(self, steps):
        data = self.data.copy()
        data[:, 1] = nan
        data[steps, 1] = self.data.values[0, 1]
        return data

    def test_it_is_found_at_any_step(self, site):
        ds = site.built(self.with_z([5]), static="z")
        np.testing.assert_array_equal(ds.static["z"], self.data[0, 1])

    def test_the_period_decides(self, site):
        data = self.with_z(slice(None))
        data[:4, 1] += 1
        ds = site.built(data, static="z", period=["2001-01-02", None])
        np.testing.assert_array_equal(ds.static["z"], self.data[0, 1])

    def test_one_that_was_never_written_is_refused(self, site):
        with pytest.raises(WxError, match="all.nc: the static field 'z' is missing at every point"):
            site.built(self.with_z([]), static="z")

    def test_a_blank_one_without_times_is_warned_of(self, site):
        blank = self.data[0, 0].reset_coords(drop=True) * nan
        write_netcdf(site.data / "f.nc", self.data.to_dataset("channel").assign(lsm=blank))
        assert "the static field 'lsm' is missing at every point" in site.warnings()[0]


class TestAnemoi:
    def test_constant_fields_are_static_unless_they_are_chosen_as_channels(self, site):
        data = weather(steps=12)
        data[:, 1] = data.values[0, 1]
        write_anemoi(site.data / "s", data, constant_fields=["b"])
        assert_holds(ds := site.built(), data[:, [0, 2]])
        np.testing.assert_array_equal(ds.static["b"], data[0, 1])
        assert not site.warnings()
        assert_holds(site.built(channels=["a", "b"]), data[:, :2])

    def test_a_constant_field_that_changes_is_refused(self, site):
        write_anemoi(site.data / "s", weather(steps=12), constant_fields=["b"])
        with pytest.raises(WxError, match="the static field 'b' differs"):
            site.build()

    def test_missing_dates_are_blank_whatever_is_stored(self, tmp_path):
        data = weather(steps=4, channels="a")
        write_anemoi(tmp_path / "s", data, missing_dates=["2001-01-01T06:00:00"])
        assert not np.isnan(zarr.open_array(tmp_path / "s" / "data")[1]).any()
        data[1] = nan
        np.testing.assert_array_equal(read_raw(tmp_path / "s")[1], data[:, 0])
