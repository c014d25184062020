"""Random GRIB files: wx gives the values, places and times that were written, or refuses."""

import random

import numpy as np
from grib_truth import COLUMNS, GRIDS, ROWS, TrueGrid, read_grib
from writers import raw_grib

FILES = 40
START = np.datetime64("2020-02-28T18:00", "s").astype(int)
UNIT_SECONDS = {0: 60, 1: 3600, 2: 86_400, 11: 21_600}
PACKINGS = {
    1: ["grid_simple", "grid_second_order"],
    2: [
        *("grid_simple", "grid_ieee", "grid_ccsds", "grid_jpeg", "grid_complex"),
        "grid_complex_spatial_differencing",
    ],
}
# The key that tells the products of each template apart.
TEMPLATES = {
    **{0: None, 1: None, 8: None, 11: None, 2: "derivedForecast", 12: "derivedForecast"},
    **{6: "percentileValue", 10: "percentileValue", 5: "probabilityType", 40: "constituentType"},
    **{42: "constituentType", 48: "aerosolType", 55: "tileIndex", 15: "statisticalProcess"},
}
OVER_TIME = (8, 10, 11, 12, 42)


def _grib2_product(generator):
    number = generator.choice(list(TEMPLATES))
    keys = {
        "productDefinitionTemplateNumber": number,
        "parameterNumber": generator.choice([0, 250]),
    }
    if TEMPLATES[number]:
        keys[TEMPLATES[number]] = generator.choice([1, 2])
    if number in OVER_TIME:
        keys["typeOfStatisticalProcessing"] = generator.choice([0, 1, 2, 3])
    level_type = generator.choice([100, 102, 103, 104, 105, 106, 107])
    for which in ("First", "Second")[: generator.randint(1, 2)]:
        keys[f"typeOf{which}FixedSurface"] = level_type
        keys[f"scaleFactorOf{which}FixedSurface"] = generator.choice([0, 2])
        keys[f"scaledValueOf{which}FixedSurface"] = generator.choice([15, 17, 150])
    return keys


def _grib1_product(generator):
    keys = {"table2Version": 2, "indicatorOfParameter": generator.choice([11, 33])}
    keys["timeRangeIndicator"] = generator.choice([0, 3, 4])
    keys["indicatorOfTypeOfLevel"] = generator.choice([100, 105, 107, 109, 101, 112])
    is_layer = keys["indicatorOfTypeOfLevel"] in (101, 112)
    names = ["topLevel", "bottomLevel"] if is_layer else ["level"]
    return keys | {name: generator.choice([15, 17, 150]) for name in names}


def _products(generator, edition):
    """Two that are unrelated, and one that differs from the first in a single key."""
    first, second = ((_grib1_product, _grib2_product)[edition - 1](generator) for _ in range(2))
    small_keys = [key for key in first if key in TEMPLATES.values() or key.endswith("evel")]
    small_keys += [key for key in first if key.startswith("scaledValue")]
    key = generator.choice([key for key in small_keys if "Type" not in key or edition == 2])
    twin = first | {key: first[key] + 1}
    return [first, twin] if second in (first, twin) else [first, twin, second]


def _step_keys(product, edition, unit, step):
    """For a field that is valid after `step` units, over the last of them if it is a statistic."""
    if edition == 1:
        p1, p2 = (step - 1, step) if product["timeRangeIndicator"] else (step, 0)
        return {"unitOfTimeRange": unit, "P1": p1, "P2": p2}
    if product["productDefinitionTemplateNumber"] not in OVER_TIME:
        return {"indicatorOfUnitOfTimeRange": unit, "forecastTime": step}
    end = np.datetime64(int(START + step * UNIT_SECONDS[unit]), "s").item()
    keys = {"indicatorOfUnitOfTimeRange": unit, "forecastTime": step - 1}
    keys |= {"indicatorOfUnitForTimeRange": unit, "lengthOfTimeRange": 1}
    parts = ("year", "month", "day", "hour", "minute")
    return keys | {f"{part}OfEndOfOverallTimeInterval": getattr(end, part) for part in parts}


def _is_read_rightly(seed):
    generator, numbers = random.Random(seed), np.random.default_rng(seed)
    edition = generator.choice([1, 2, 2])
    name = generator.choice([name for name in GRIDS if GRIDS[name][0][edition - 1] is not None])
    mode = generator.randrange(0, 256, 32 // edition)
    is_staggered = edition == 2 and seed % 10 == 0
    grid = TrueGrid(name, edition, mode + 8 * is_staggered)
    unit = generator.choice(list(UNIT_SECONDS))
    products = _products(generator, edition)
    truth = numbers.integers(9990, 10_010, (len(products), 2, ROWS, COLUMNS)).astype("f4")
    truth[numbers.random(truth.shape) < generator.choice([0, 0.2])] = np.nan
    content = b""
    for step in (2, 1):
        for product, fields in zip(products, truth, strict=True):
            keys = {"centre": 7, "dataDate": 20200228, "dataTime": 1800} | grid.keys | product
            keys |= _step_keys(product, edition, unit, step)
            keys |= {"packingType": generator.choice(PACKINGS[edition]), "bitsPerValue": 16}
            content += raw_grib(grid.scanned(fields[step - 1]), edition, **keys)

    contents, values = read_grib(content)
    if contents.refused:
        return False
    assert len({piece.channels[0] for piece in contents.pieces}) == len(products)
    times = START + UNIT_SECONDS[unit] * np.arange(3)
    for piece, found, fields in zip(contents.pieces, values, truth, strict=True):
        np.testing.assert_allclose(grid.placed(piece, found), fields, rtol=0, atol=0.01)
        np.testing.assert_array_equal(piece.times, times[1:])
        starts = piece.periods.starts if piece.periods else piece.sums_from
        assert starts in (None, "unknown", times[:2].tolist())
    return True


def test_random_files_are_read_rightly_or_refused():
    read = 0
    for seed in range(FILES):
        try:
            read += _is_read_rightly(seed)
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
    assert 0.85 * FILES <= read < FILES
