"""Packing into int16 loses no more than it says, and unpacks to the same bits in every way."""

import numpy as np
import xarray as xr
from archives import weather
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.frames import packing


@given(
    arrays(
        np.float32, (3, 2, 5), elements=st.floats(-(2.0**100), 2.0**100, width=32) | st.just(np.nan)
    )
)
def test_packing_keeps_nan_and_errs_by_half_a_step(fields):
    packed = np.empty(fields.shape, np.int16)
    scale, offset, error = packing.pack(fields, packed)
    values = packing.unpack(packed, scale, offset)
    np.testing.assert_array_equal(np.isnan(values), np.isnan(fields))
    errors = np.nan_to_num(np.abs(values.astype(np.float64) - fields)).max((1, 2))
    np.testing.assert_allclose(error, errors, rtol=1e-6, atol=1e-44)
    assert (errors <= scale / 2 + np.spacing(np.abs(np.nan_to_num(fields)).max((1, 2)))).all()
    product = packed * scale[:, None, None].astype(np.float64)
    np.testing.assert_array_equal(product.astype(np.float32), product)


def test_an_int16_store_records_its_largest_error(site):
    truth = weather()
    ds = site.built(truth, encoding="int16")
    errors = np.abs(ds.to_xarray().values.astype(np.float64) - truth).max(("time", "lat", "lon"))
    recorded = artifacts_of(ds).store.artifact.details["largest_error"]
    np.testing.assert_allclose(recorded, errors, rtol=1e-6)
    assert (errors < 1e-4 * ds.stats["std"]).all()
    assert "fields" not in xr.open_zarr(ds.store_path, chunks=None)


def test_unpacking_in_place_gives_the_same_bits_on_a_grid_of_several_blocks():
    fields = weather(steps=2, shape=(300, 500)).values.reshape(6, 300, 500)
    fields[1, -1, -1] = fields[2] = np.nan
    packed = np.empty(fields.shape, np.int16)
    scale, offset, _ = packing.pack(fields, packed)
    out = np.empty_like(fields)
    packing.unpack_into(packed, scale, offset, out)
    assert out.tobytes() == packing.unpack(packed, scale, offset).tobytes()
