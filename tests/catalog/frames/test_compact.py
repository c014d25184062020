"""`encoding: compact` gives back every bit, from few bytes, to wx and to plain xarray."""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import xxhash
from archives import Site, weather, write_netcdf
from numcodecs import blosc
from packed_fields import (
    as_grib,
    as_packed_netcdf,
    awkward_fields,
    read_compact_by_xarray,
    smooth,
)
from point_archives import built_on_points, point_weather

from wx_assets.pipeline.table.lattices import find_lattices
from wx_assets.pipeline.table.savings import shrink_factor
from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.frames import compact
from wx_catalog.upkeep.damage import find_damage

SHAPE = (24, 40)


def round_trip(fields, lattices):
    points = fields.reshape(len(fields), -1)
    encoded = compact.encode(points, lattices)
    decoded = np.empty_like(points)
    compact.decode(np.frombuffer(encoded, np.uint8), decoded)
    assert decoded.tobytes() == fields.tobytes()
    return np.frombuffer(blosc.decompress(encoded), np.float32).reshape(points.shape)


@pytest.mark.parametrize("shape", [(1, 2), (3, 4), SHAPE, (317, 313)])
def test_any_float32_comes_back_from_one_chunk(shape):
    fields = awkward_fields(shape)
    fields[-1].view(np.uint32).flat[:2] = [0x7F800001, 0xFFC12345]  # NaNs that say something.
    codes = round_trip(fields, find_lattices(fields))
    if fields[0].size > 100:
        assert ((codes[:4] >= compact.FIRST_CODE).mean(1) > 0.98).all()


def test_a_wrong_lattice_costs_no_value():
    fields = awkward_fields(SHAPE)[:4]
    round_trip(fields, find_lattices(fields)[::-1])
    with pytest.raises(ValueError, match="look like codes"):
        round_trip(awkward_fields(SHAPE)[4:5], find_lattices(fields)[:1])


@pytest.mark.parametrize("limits", [(-31, 38), (1e-7, 0.02), (0, 0.1), (47e3, 59e3), (-9, -2)])
def test_each_way_of_unpacking_is_recognized(limits):
    field = smooth((90, 120), *limits)
    packed = [as_packed_netcdf(field, dtype) for dtype in (np.float32, np.float64)]
    fields = np.array([as_grib(field), *packed])
    codes = round_trip(fields, find_lattices(fields))
    assert ((codes >= compact.FIRST_CODE).mean(1) > 0.995).all()


def test_the_lattices_never_change():
    """A shard in the pool is used again with the table of a later build, which xarray reads."""
    lattices = find_lattices(awkward_fields(SHAPE))
    assert xxhash.xxh3_64_hexdigest(lattices) == "0f2a8e85fc6bcb86"


@pytest.mark.skipif("WX_REAL_DATA" not in os.environ, reason="needs real data")
def test_real_era5_is_under_two_fifths_of_its_size():
    path = Path(os.environ["WX_REAL_DATA"], "full_resolution/era5_temperature.nc")
    if not path.exists():
        pytest.skip("needs ERA5 at full resolution")
    field = xr.load_dataset(path)["temperature"].values.reshape(1, 721, 1440)
    assert shrink_factor([field]) > 2.5
    assert shrink_factor([field], "lz4") < 2


def packed_weather(start="2001-01-01", seed=0):
    truth = weather(start, steps=4, shape=SHAPE)
    for step in range(4):
        field = smooth(SHAPE, 220, 310, seed + step)
        truth[step] = [as_grib(field), as_packed_netcdf(field, np.float32), field]
    truth[1, 0, 2, 3:6] = [np.nan, -0.0, 1e-45]
    return truth


def test_a_store_through_its_life(site, tmp_path):
    first, later = packed_weather(), packed_weather("2001-01-02", seed=4)
    truth = xr.concat([first, later], "time").values
    plain = site.built(first)
    ds = site.built(encoding="compact")
    xr.testing.assert_equal(ds.stats, plain.stats)
    store = artifacts_of(ds).store
    size = store.shard_location(0).local_path.stat().st_size - store.layout.index_bytes
    assert size < 0.62 * first.nbytes

    write_netcdf(site.data / "later.nc", later)
    ds = site.built()
    assert ds.to_xarray().values.tobytes() == truth.tobytes()
    assert read_compact_by_xarray(ds.store_path).tobytes() == truth.tobytes()
    assert find_damage(site.folder)[0] == []

    shard = artifacts_of(ds).store.shard_location(0).local_path
    content = shard.read_bytes()
    shard.chmod(0o644)
    shard.write_bytes(content[:24] + b"flip" + content[28:])  # In the first lattice.
    assert {damage.cause for damage in find_damage(site.folder)[0]} == {
        "chunk 0 of this shard fails its checksum"
    }
    assert site.command("verify", "--repair").returncode == 0
    assert shard.read_bytes() == content

    other = Site(tmp_path / "other")
    copy = other.built(source=str(site.home))
    assert copy.to_xarray().values.tobytes() == truth.tobytes()
    with pytest.raises(WxError, match="is a compact store of wx"):
        other.built(source=str(ds.store_path))


def test_a_point_grid(site):
    truth = point_weather(steps=4, points=300)
    truth[:] = as_grib(truth.values.astype(np.float64))
    ds = built_on_points(site, truth, encoding="compact")
    assert ds.to_xarray().values.tobytes() == truth.values.tobytes()
    assert read_compact_by_xarray(ds.store_path).tobytes() == truth.values.tobytes()
