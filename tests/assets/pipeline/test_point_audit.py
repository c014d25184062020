"""On cells and at stations, planted faults are found, and real weather is left alone."""

from contextlib import closing

import numpy as np
import pytest
import xarray as xr
from point_archives import PointReader, write_points

from wx_assets.pipeline.audit.findings import find_faults
from wx_assets.pipeline.audit.limits import limits_of
from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_assets.sources import Contents, Points
from wx_catalog.reuse.cache import Cache


class StationReader(PointReader):
    def describe(self):
        stations = {"points": Points(are_stations=True)}
        pieces = [piece.model_copy(update=stations) for piece in super().describe().pieces]
        return Contents(pieces=pieces)


def findings(site, data, reader="point_archives:PointReader"):
    write_points(site.data / "all.nc", data)
    site.configure(source={"path": "data", "reader": reader})
    with closing(build_in_stages(BuildRequest(site.project, "era5"))) as stages:
        store = next(result.audited.store for asset, result in stages if asset == "zarr_store")
    found = find_faults(store, Cache(site.folder), memory=1 << 20)
    return {(f.check, store.channels[f.channel], f.first, f.last) for f in found}


def sampled(fields, count):
    """Two years of the fields at some of their points, in no order."""
    points = fields[-2900:].stack(point=("lat", "lon")).reset_index("point")
    return points[..., np.random.default_rng(0).permutation(points.sizes["point"])[:count]].copy()


def as_observed(data):
    """Rounded, with outages, a station on a mountain, and a third that open late."""
    random = np.random.default_rng(0)
    values = data.values
    values[..., 0] -= [30_000, 20]
    values[:, 0] = values[:, 0].round(-1)
    values[:, 1] = values[:, 1].round()
    for station in range(values.shape[2]):
        for start in random.integers(len(values), size=3):
            values[start : start + random.integers(1, 40), :, station] = np.nan
    values[:300, :, 2::3] = np.nan
    return data


def test_faults_on_a_mesh_are_found_and_no_others(site, europe):
    data = sampled(europe, 400)
    overturned = sampled(europe.copy(data=europe.values[:, :, ::-1]), 400)
    data[100, 1, :50] = np.nan
    data[200, 0] = data[199, 0].values
    data[300, 0] = 0
    data[400:403, 0] /= 100
    data[1000:1500, 1] = overturned[1000:1500, 1].values
    assert findings(site, data) == {
        ("partly_blank", "t2m", 100, 100),
        ("repeated", "msl", 200, 200),
        ("jumps", "msl", 300, 300),
        ("jumps", "msl", 400, 402),
        ("jumps", "t2m", 1000, 1499),
    }


@pytest.mark.parametrize("count", [1, 3, 50])
def test_stations_may_drop_out_and_agree_by_chance_but_not_change_units(site, europe, count):
    data = as_observed(sampled(europe, count))
    data[2000:2003, 0] /= 100
    data[2500:2510, 0] = data[2400:2410, 0].values
    expected = {("jumps", "msl", 2000, 2002)}
    if count > 1:  # A single station repeats its readings all the time.
        expected.add(("repeated", "msl", 2500, 2509))
    if count == 50:
        data[600, 1, 10:] = np.nan
        expected.add(("partly_blank", "t2m", 600, 600))
    found = findings(site, data, "test_point_audit:StationReader")
    assert {finding for finding in found if finding[0] != "blank"} == expected


@pytest.mark.parametrize(
    ("channel", "units", "records", "unconverted"),
    [
        ("t2m", "degC", (-89, 57), 288),
        ("t2m", "degree_Fahrenheit", (-129, 134), 288),
        ("msl", "hPa", (870, 1084), 101_325),
        ("tp", "mm", (-0.01, 1825), -44),
        ("q_850", "g kg-1", (0, 30), 500),
        ("z_500", "dam", (450, 600), 5500),
        ("r_850", "%", (0, 140), 5000),
    ],
)
def test_limits_follow_a_conversion(channel, units, records, unconverted):
    limits = limits_of(channel, units)
    assert limits.lowest < records[0] < records[1] < limits.ceiling
    assert not limits.lowest < unconverted < limits.ceiling


def test_global_pressure_on_points_raises_no_alarm(site, real_data):
    path = real_data / "weather/era5_msl_2p5_6h.nc"
    if not path.exists():
        pytest.skip(f"{path} is not there")
    msl = xr.load_dataset(path).msl.reset_coords(drop=True)
    fields = msl.rename(dict(zip(msl.dims, ("time", "lat", "lon"), strict=True)))
    assert findings(site, sampled(fields.expand_dims(channel=["msl"], axis=1), 1000)) == set()
