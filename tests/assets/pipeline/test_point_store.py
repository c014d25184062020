"""A store on a list of points has one axis, `point`."""

import numpy as np
import pytest
import xarray as xr
from point_archives import built_on_points, point_weather

from wx_training import WxError


@pytest.mark.parametrize("encoding", ["float32", "lz4"])
def test_wx_and_xarray_read_the_points_in_their_order(site, encoding):
    truth = point_weather()
    areas = np.linspace(1, 3, 60)
    ds = built_on_points(site, truth, areas, encoding=encoding)
    for found in (ds.to_xarray(), xr.open_zarr(ds.store_path, chunks=None)["fields"]):
        assert found.dims == truth.dims
        np.testing.assert_array_equal(found, truth)
        np.testing.assert_array_equal(found.lon, truth.lon)
    np.testing.assert_allclose(ds.area_weights, areas / 2, rtol=1e-6)
    mean = truth.astype(float).weighted(xr.DataArray(areas, dims="point")).mean(("time", "point"))
    np.testing.assert_allclose(ds.stats["mean"], mean, rtol=1e-6)


def test_a_region_keeps_its_points_and_coarsen_is_refused(site):
    truth = point_weather()
    ds = built_on_points(site, truth, region={"lat": [0, 60], "lon": [-90, 90]})
    inside = (truth.lat >= 0) & (truth.lat <= 60) & ((truth.lon + 90) % 360 <= 180)
    np.testing.assert_array_equal(ds.to_xarray(), truth[..., inside.values])
    with pytest.raises(WxError, match="`coarsen`.*`regrid`"):
        built_on_points(site, truth, coarsen=2)
