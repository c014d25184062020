"""What applying weights promises about missing and infinite values, ranges and bits."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sample_grids import GLOBAL, GRIDS, REGIONAL, noise, regridded, smooth, weights_of

from wx_catalog.grids.grid import PointGrid
from wx_catalog.grids.region import Region
from wx_catalog.regridding import METHODS, Regridding, weights_key

ACROSS_SEAM = GLOBAL["octahedral"].within(Region(lon=(-40, 40)))[2]
SHUFFLED = GLOBAL["octahedral"].subset(slice(None), np.random.default_rng(0).permutation(1600))
# One pair for each way in which weights are applied.
PAIRS = {
    "separable": (GLOBAL["regular"], GLOBAL["gaussian"]),
    "separable, to a part": (GLOBAL["regular"], ACROSS_SEAM),
    "separable, out of order": (GLOBAL["regular"], SHUFFLED),
    "boxes": (GLOBAL["octahedral"], GLOBAL["regular"]),
    "polygons": (GLOBAL["unstructured"], GLOBAL["no poles"]),
}


@pytest.fixture(params=PAIRS)
def pair(request):
    return PAIRS[request.param]


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_stays_exact_and_values_stay_in_range(pair, method):
    source = pair[0]
    holes = np.where(noise(source) > 300, np.nan, 1)
    for constant in np.float32([0.1, -273.15, 1, 0, 3.4e38, 1e-44]):
        assert (regridded(np.full(source.shape, constant), *pair, method) == constant).all()
        values = regridded(constant * holes, *pair, method)
        assert ((values == constant) | np.isnan(values)).all()
    land = regridded(smooth(source) > 2, *pair, method)
    assert (land.min(), land.max()) == (0, 1)


@pytest.mark.parametrize("method", ["conservative", "bilinear"])
@pytest.mark.parametrize("min_valid", [0, 0.3, 0.7, 1])
def test_missing_points_do_not_dilute_their_neighbours(pair, method, min_valid):
    field = noise(pair[0])
    has_value = noise(pair[0], 1) < 290
    share = regridded(has_value, *pair, method).astype(float)
    total = regridded(field * has_value, *pair, method)
    is_valid = (share > 0) & (share >= min_valid - 1e-6)
    expected = np.where(is_valid, total / share.clip(min=1e-30), np.nan)
    values = regridded(np.where(has_value, field, np.nan), *pair, method, min_valid)
    np.testing.assert_allclose(values, expected, rtol=1e-6)


def test_area_outside_the_source_counts_as_missing():
    source, target = REGIONAL["over Greenwich"], GLOBAL["regular"]
    # Along 48°N the source spans -31° to 41°: 4 of the 6 degrees at 330°E, and 2 of those at 42°E.
    for min_valid, expected in [(0.3, [1, 1]), (0.5, [1, np.nan]), (0.7, [np.nan, np.nan])]:
        values = regridded(np.ones(source.shape), source, target, min_valid=min_valid)
        np.testing.assert_array_equal(values[7, [55, 7]], expected)


@pytest.mark.parametrize("method", ["conservative", "bilinear", "commonest"])
def test_an_infinity_shows_in_the_targets_that_it_touches_and_no_others(pair, method):
    source = pair[0]
    draws = noise(source, 2)
    is_high, is_low = draws > 305, draws < 255
    sharing = "bilinear" if method == "bilinear" else "conservative"
    touches_high, touches_low = (regridded(each, *pair, sharing) > 0 for each in (is_high, is_low))
    for rest in (noise(source), np.nan):
        field = np.select([is_high, is_low], [np.inf, -np.inf], rest)
        values = regridded(field, *pair, method)
        np.testing.assert_array_equal(np.isinf(values), touches_high | touches_low)
        assert (values[touches_high & ~touches_low] > 0).all()
        assert (values[touches_low & ~touches_high] < 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_batches_threads_views_and_stored_weights_give_the_same_bits(pair, method):
    source, target = pair
    weights = weights_of(source, target, method)
    fields = np.reshape([noise(source, seed) for seed in range(6)], (3, 2, *source.shape))
    fields[1][fields[1] > 300] = np.nan
    expected = np.array([[regridded(field, *pair, method) for field in step] for step in fields])

    stored = Regridding.from_bytes(weights.to_bytes())
    needed = fields[:, :, stored.source_rows][..., stored.source_columns]
    frames = np.zeros((3, 5, *target.shape), np.float32)
    with ThreadPoolExecutor(2) as pool:
        parts = [slice(0, 1), slice(1, 3)]
        list(pool.map(lambda steps: stored.apply(needed[steps], frames[steps, 1::2]), parts))
    assert frames[:, 1::2].tobytes() == expected.tobytes()
    assert not frames[:, ::2].any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_to_itself_gives_the_same_bits(name, method):
    grid = GRIDS[name]
    field = np.random.default_rng(0).integers(2**32, size=grid.shape, dtype=np.uint32)
    assert regridded(field.view(np.float32), grid, grid, method).tobytes() == field.tobytes()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["gaussian", "octahedral"])
def test_a_grid_to_a_part_of_itself_gives_the_same_values(name, method):
    grid = GRIDS[name]
    rows, columns, part = grid.within(Region(lat=(0, 60), lon=(-30, 100)))
    field = np.where(noise(grid, 1) > 300, np.nan, noise(grid))
    np.testing.assert_array_equal(regridded(field, grid, part, method), field[rows][:, columns])


def test_arrays_that_the_weights_do_not_fit_are_refused():
    weights = weights_of(*PAIRS["separable"], "conservative")
    fields, out = np.zeros((1, 1, 31, 60), np.float32), np.zeros((1, 1, 32, 64), np.float32)
    wide = np.zeros((1, 1, 32, 65), np.float32)
    for arrays in [(fields[..., 1:], out), (fields, wide), (fields, wide[..., 1:])]:
        with pytest.raises(ValueError, match="cannot take|copy"):
            weights.apply(*arrays)
    with pytest.raises(ValueError, match="float32"):
        weights.apply(fields.astype(float), out)


def test_the_key_changes_with_all_that_the_weights_depend_on():
    mesh, target = GLOBAL["unstructured"], GLOBAL["regular"]
    part = mesh.within(Region(lat=(0, 50)))[2]
    sources = [
        mesh,
        replace(mesh, are_stations=True),
        replace(mesh, corners=mesh.cells.corners(np.arange(2000))),
        replace(mesh, lon=mesh.lon + 1e-3),
        part,
        PointGrid(part.lat, part.lon),
    ]
    keys = [weights_key(source, target, method) for source in sources for method in METHODS]
    assert len({*keys, weights_key(target, mesh, METHODS[0])}) == len(keys) + 1
    assert weights_key(PointGrid(mesh.lat.copy(), mesh.lon.copy()), target, METHODS[0]) == keys[0]
