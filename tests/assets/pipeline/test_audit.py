"""Planted faults are found where they are, and weather is left alone."""

import shutil
from contextlib import closing

import dagster as dg
import h5py
import numpy as np
import pytest
from archives import weather, write_hdf5, write_netcdf

from wx_assets.defs.project import load_definitions
from wx_assets.pipeline.audit.findings import find_faults
from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_catalog.reuse.cache import Cache
from wx_training import Stream, WxError


def findings(site, data):
    """Build only as far as the store, and search it afresh, a channel at a time."""
    write_netcdf(site.data / "all.nc", data)
    with closing(build_in_stages(BuildRequest(site.project, "era5"))) as stages:
        store = next(result.audited.store for asset, result in stages if asset == "zarr_store")
    shutil.rmtree(site.home / "cache" / "audits")
    found = find_faults(store, Cache(site.folder, writable=False), memory=1)
    return {(f.check, store.channels[f.channel], f.first, f.last) for f in found}


def test_real_weather_raises_no_alarm(site, europe):
    assert findings(site, europe) == set()


@pytest.mark.parametrize("channel", ["msl", "t2m"])
def test_each_fault_planted_in_real_weather_is_found(site, europe, channel):
    data = europe.copy()
    field = data.sel(channel=channel).values
    field[100] = np.nan
    field[200, :5] = np.nan
    field[300, 3, 3] = np.inf
    field[400:402] = field[399]
    field[500] = field[20]
    field[600] = 0
    field[700:730] = 0
    field[1460:2924] = field[1460:2924, ::-1]  # 1988.
    field[3000:3003] = field[3000:3003] / 100 if channel == "msl" else field[3000:3003] - 273.15
    field[-1464:] = field[-1464:] / 100 if channel == "msl" else field[-1464:] - 273.15
    assert findings(site, data) == {
        (check, channel, first, last)
        for check, first, last in [
            ("blank", 100, 100),
            ("partly_blank", 200, 200),
            ("infinite", 300, 300),
            ("repeated", 400, 401),
            ("repeated", 500, 500),
            ("jumps", 600, 600),
            ("jumps", 700, 729),
            ("jumps", 1460, 2923),
            ("jumps", 3000, 3002),
            ("jumps", len(data) - 1464, len(data) - 1),
        ]
    }


def test_most_overturned_fields_are_found_and_no_others(site, europe):
    data, frames = europe.copy(), range(50, 11_000, 50)
    data.values[frames] = data.values[frames, :, ::-1]
    found = findings(site, data)
    assert all(last - first < 2 and 0 in (first % 50, last % 50) for *_, first, last in found)
    for channel, share in (("msl", 0.9), ("t2m", 0.98)):
        assert sum(each[1] == channel for each in found) > share * len(frames)


def test_other_units_are_found_across_a_gap_and_in_much_of_the_record(site, europe):
    data = europe.copy()
    data[:4384, 1] -= 273.15
    data[:5000, 0] /= 100
    assert findings(site, data) == {("jumps", "t2m", 0, 4383), ("jumps", "msl", 0, 4999)}


@pytest.mark.parametrize("seed", range(3))
def test_masks_storms_dry_days_and_nights_are_no_faults(site, seed):
    names = ["sst", "ice", "msl", "tp", "showers", "ssrd", "sun", "tcc", "daily", "wind"]
    data = weather(steps=400, channels=names, shape=(16, 24), seed=seed)
    random, fields = (
        np.random.default_rng(seed),
        dict(zip(names, data.values.swapaxes(0, 1), strict=True)),
    )
    shape, steps = fields["tp"].shape, np.arange(400)[:, None, None]
    y, x = np.ogrid[:16, :24]
    fields["sst"][:, 3:9, 5:12] = np.nan
    fields["ice"][np.broadcast_to(24 * y + x < 40 - abs(steps - 200), shape)] = np.nan
    fields["msl"][50:53] -= 60 * np.exp(-((y - 8) ** 2 + (x - 12) ** 2) / 8)
    fields["tp"][:] = random.gamma(0.4, 1e-3, shape)
    fields["tp"][120:124] = 0
    fields["showers"][:] = (
        random.gamma(0.3, 1, shape) * np.maximum(random.standard_normal((400, 1, 1)), 0) ** 3
    )
    fields["ssrd"][:] = np.maximum(np.cos(np.pi * steps / 2 + x / 40), 0) * random.uniform(
        500, 900, shape
    )
    fields["sun"][:] = (steps % 4 == 2) * random.uniform(700, 800, shape)
    fields["tcc"][:] = random.uniform(0, 1.5, shape).clip(max=1)
    fields["tcc"][77] = 1
    fields["daily"][:] = fields["daily"][::4].repeat(4, 0)
    fields["wind"] -= 1000
    assert findings(site, data) == set()


def test_zeroed_wind_and_scaled_rain_are_found(site):
    data = weather(steps=200, channels=["u10", "tp"], shape=(16, 24))
    data[:, 0] -= 100
    data[:, 1] = np.random.default_rng(0).gamma(0.4, 1e-3, data[:, 1].shape)
    data[30, 0], data[150:, 1] = 0, 1000 * data[150:, 1]
    assert findings(site, data) == {("jumps", "u10", 30, 30), ("jumps", "tp", 150, 199)}


@pytest.fixture
def faulty(site):
    data = weather(steps=60)
    data[30], data[45, 0], data[:, 2] = data[29], 0, 7
    write_netcdf(site.data / "early.nc", data[:40])
    write_netcdf(site.data / "late.nc", data[40:])
    return data


def unused(site, data):
    used = Stream(site.built(), batch_size=1, num_steps=0, backend="numpy").window_times
    return np.flatnonzero(~np.isin(data.time, used)).tolist()


def test_suspects_warn_by_file_channel_and_time(site, faulty):
    assert [warning.split(". I")[0] for warning in site.warnings()] == [
        "data/early.nc, data/late.nc: 'c' never changes at 2001-01-01T00:00 to 2001-01-15T18:00",
        "data/early.nc: 'a', 'b' repeat the field of 2001-01-08T06:00 at 2001-01-08T12:00",
        "data/late.nc: 'a' has one value everywhere at 2001-01-12T06:00",
    ]
    assert unused(site, faulty) == []


def test_suspects_and_dates_can_be_excluded(site, faulty):
    site.configure(audit={"suspect": "exclude"})
    assert unused(site, faulty) == [30, 45]
    assert site.open().stats["min"][0] > 90
    dates = ["2001-01-01T06", ["2001-01-15", None]]
    site.configure(audit={"suspect": "exclude", "exclude": dates, "accept": "2001-01-08"})
    assert unused(site, faulty) == [1, 45, 56, 57, 58, 59]


def test_a_fatal_suspect_fails_its_check_and_keeps_the_latest(site, faulty):
    good = site.configure(
        audit={"suspect": "fail", "exclude": ["2001-01-08", "2001-01-12"]}
    ).built()
    site.configure(audit={"suspect": "fail", "exclude": "2001-01-08"})
    with pytest.raises(
        WxError, match=r"^data/late\.nc: 'a' has one value everywhere at 2001-01-12"
    ):
        site.build()
    job = load_definitions(site.config).resolve_job_def("build_era5")
    result = job.execute_in_process(raise_on_error=False)
    failed = {
        c.check_name: c.severity for c in result.get_asset_check_evaluations() if not c.passed
    }
    assert failed == {"constant": dg.AssetCheckSeverity.WARN, "jumps": dg.AssetCheckSeverity.ERROR}
    assert (result.success, site.open().version) == (False, good.version)


def test_all_unreadable_files_and_blank_channels_are_named_at_once(site):
    data = weather(steps=60)
    data[:, 1] = np.nan
    for number in range(3):
        write_hdf5(site.data / f"{number}.h5", data[20 * number :][:20], compression="gzip")
    (site.data / "1.h5").write_bytes((site.data / "1.h5").read_bytes()[:3000])
    (site.data / "empty.nc").touch()
    (site.data / "link.nc").symlink_to("nowhere")
    with pytest.raises(WxError) as caught:
        site.build()
    named = [line.split(":")[0] for line in str(caught.value).splitlines()]
    assert named == ["data/link.nc", "data/1.h5", "data/empty.nc", "data/0.h5, data/2.h5"]
    assert "'b' is blank or infinite at every time" in str(caught.value)


def test_files_whose_values_cannot_be_decoded_are_all_named(site):
    for number in range(3):
        write_hdf5(path := site.data / f"{number}.h5", weather(f"200{number}"), compression="gzip")
        with h5py.File(path, "r+") as file:
            if number:
                file["fields"].id.write_direct_chunk((0, 0, 0, 0), b"not gzip")
    with pytest.raises(WxError, match=r"1\.h5: cannot be read.*\n.*2\.h5: cannot be read"):
        site.build()
