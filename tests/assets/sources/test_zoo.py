"""Real files as users have them, against what xarray decodes."""

import io
import warnings
import zipfile

import cfgrib
import numpy as np
import pytest
import xarray as xr
from numcodecs import Blosc

from wx_assets.init.inspection import init_project
from wx_catalog.artifacts.dataset import artifacts_of
from wx_training import WxError

CRU = {
    "axes": {"lat": "dim_0", "lon": "dim_1", "time": "dim_2"},
    "lat": {"first": -39.75, "step": 0.5},
    "lon": {"first": -29.75, "step": 0.5},
}
# What each refusal must say, and settings that cure it.
REFUSED = {
    "cru_africa_v3.zarr": ("no latitudes and longitudes. Set `axes`, `lat` and `lon`", None),
    "era5_levels_members.grib": ("10 members. Set `member: 0`", {"member": 3}),
    "makani_style": ("no data files", None),
    "storm_no_cf_time.cdf": ("Set `time_units`", {"time_units": "hours since 1996-01-05"}),
    "tp_two_grids.grib": ("46x90.*37x72.*`period`", {"period": "2017-10-19"}),
}
NAMES = {
    "time": ("valid_time", "initial_time0_hours", "timestep", "Times", "time"),
    "lat": ("latitude", "g0_lat_2", "XLAT", "lat"),
    "lon": ("longitude", "g0_lon_3", "XLONG", "lon"),
}


def _decoded(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if path.is_dir():
            both = xr.open_zarr(path, chunks=None, consolidated=False, decode_timedelta=True)
            both = both.assign_coords(valid_time=both.forecast_reference_time + both.step)
            return [both.stack(time=["forecast_reference_time", "step"], create_index=False)]
        if path.read_bytes()[:4] == b"GRIB":
            found = cfgrib.open_datasets(path, backend_kwargs={"indexpath": ""})
            return [each.sel(number=3) if "number" in each.dims else each for each in found]
        if zipfile.is_zipfile(path):
            members = map((archive := zipfile.ZipFile(path)).read, archive.namelist())
            return [xr.load_dataset(io.BytesIO(each), engine="h5netcdf") for each in members]
        return [xr.load_dataset(path)]


def _channel(datasets, channel):
    """With its time, latitude and longitude coordinates, at the first place that has it."""
    for dataset in datasets:
        name, _, level = (channel, "", "") if channel in dataset else channel.rpartition("_")
        if name in dataset:
            array = dataset[name]
            axes = [dataset[next(n for n in names if n in dataset)] for names in NAMES.values()]
            others = set(array.dims) - {dim for axis in axes for dim in axis.dims}
            return array.sel({dim: int(level) for dim in others}), *axes
    raise AssertionError(f"xarray has no {channel}")


def _assert_equals_xarray(ds, path):
    datasets, found = _decoded(path), ds.to_xarray().load()
    for at, channel in enumerate(ds.channels):
        array, time, lat, lon = _channel(datasets, channel)
        times = np.atleast_1d(time.values)
        if time.name == "timestep":
            times = np.datetime64("1996-01-05") + times.astype("m8[h]")
        if time.name == "Times":
            times = np.char.replace(times.astype(str), "_", "T").astype("M8[s]")
        if lat.ndim == 2:
            values = array.transpose(*time.dims, *lat.dims).values[..., ::-1, :]
            np.testing.assert_allclose([ds.lat, ds.lon], [lat[::-1], lon[::-1]], atol=1e-4)
        elif lat.dims == lon.dims:
            values = array.transpose(*time.dims, *lat.dims).values
            np.testing.assert_allclose([ds.lat, ds.lon], [lat, lon], atol=1e-4)
        else:
            rows, columns = (
                np.abs((own[:, None] - axis.values + 180) % 360 - 180).argmin(1)
                for own, axis in ((ds.lat, lat), (ds.lon, lon))
            )
            np.testing.assert_allclose(ds.lat, lat[rows], atol=1e-4)
            np.testing.assert_allclose((ds.lon - lon.values[columns] + 1) % 360, 1, atol=1e-4)
            assert (len(ds.lat), len(ds.lon)) == (lat.size, lon.size)
            values = array.transpose(*time.dims, *lat.dims, *lon.dims).values[..., rows, :][
                ..., columns
            ]
        np.testing.assert_array_equal(found.time.values, times)
        np.testing.assert_array_equal(
            found.values[:, at], values.reshape(found[:, at].shape).astype("f4")
        )
    if "wrfout" not in path.name:  # Its staggered variables are left out.
        fields = {
            name for each in datasets for name in each if each[name].size >= ds.area_weights.size
        }
        assert all(any(channel.startswith(name) for channel in ds.channels) for name in fields)


def test_each_file_builds_with_xarrays_values_or_is_refused_with_its_cure(
    site, real_data, subtests
):
    paths = sorted([*real_data.glob("zoo/*"), *real_data.glob("full_resolution/*")])
    assert len(paths) >= 25
    for path in paths:
        with subtests.test(path.name):
            site.config.unlink(missing_ok=True)
            cause, cure = REFUSED.get(path.name, (None, None))
            if cause is None:
                assert init_project(str(path), site.config, "era5")["problem"] is None
                _assert_equals_xarray(site.built(), path)
                assert not [line for line in site.warnings() if "It is still used" in line]
                continue
            with pytest.raises(WxError, match=f"{path.name}: .*{cause}"):
                site.built(source=str(path))
            if cure is not None:
                own = {key: cure[key] for key in cure.keys() & {"time_units"}}
                ds = site.built(source={"path": str(path), **own}, **{} if own else cure)
                _assert_equals_xarray(ds, path)


def test_a_zarr_without_coordinates_builds_once_it_is_given_them(site, real_data):
    path = real_data / "zoo" / "cru_africa_v3.zarr"
    source = CRU | {"path": str(path), "start": 2000, "step_hours": 730}
    found = site.built(source=source).to_xarray().values[:, 0, ::-1]
    stored = Blosc().decode((path / "tas" / "c.1.2.0").read_bytes())
    chunk = np.frombuffer(stored, "<f4").reshape(12, 65, 80).swapaxes(1, 2)
    np.testing.assert_array_equal(found[:, 80:, 130:195], np.where(chunk > 1e30, np.nan, chunk))


def test_two_ncep_time_units_give_one_store(site, real_data):
    old, new = (site.built(source=str(p)) for p in sorted(real_data.glob("zoo/ncep_*")))
    assert artifacts_of(old).store.artifact.version == artifacts_of(new).store.artifact.version
    assert site.built(source=str(real_data / "zoo" / "ncep_*")).store_path == new.store_path
