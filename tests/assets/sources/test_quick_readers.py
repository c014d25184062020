"""The shortcuts of the NetCDF-4 and GRIB readers give what the libraries' own ways give."""

import random
from itertools import product

import h5netcdf
import h5py
import numpy as np
import pytest
from archives import weather, write_netcdf
from grib_truth import COLUMNS, GRIDS, ROWS, TrueGrid, read_grib
from writers import raw_grib

from wx_assets.sources.formats import grib, grib_repeats, hdf5_chunks
from wx_assets.sources.formats.netcdf4_header import ordinary_variables


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5_chunks, "_LEAST_CHUNK_BYTES", 0)
    with h5py.File(tmp_path / "a.h5", "w") as opened:
        yield opened


@pytest.mark.parametrize(("dtype", "shuffle"), list(product(["<f4", ">f4", ">i2"], [True, False])))
def test_any_part_of_a_deflated_array_is_h5pys(file, dtype, shuffle):
    generator = random.Random(0)
    values = np.random.default_rng(0).normal(0, 999, (9, 11, 14)).astype(dtype)
    options = {"chunks": (4, 5, 6), "compression": "gzip", "shuffle": shuffle}
    array = hdf5_chunks.DeflatedArray.of(file.create_dataset("a", data=values, **options))
    for _ in range(100):
        index = tuple(
            slice(*sorted(generator.sample(range(size + 2), 2)), generator.choice([1, 1, 2, 7]))
            for size in values.shape
        )
        np.testing.assert_array_equal(array[index], values[index], strict=True)


def test_unwritten_unfiltered_and_damaged_chunks_are_left_to_h5py(file):
    dataset = file.create_dataset("a", (4, 8), "f4", chunks=(1, 8), compression=1, fillvalue=-1)
    dataset[0] = 5
    dataset.id.write_direct_chunk((2, 0), np.full(8, 7, "f4").tobytes(), filter_mask=1)
    dataset.id.write_direct_chunk((3, 0), dataset.id.read_direct_chunk((0, 0))[1][:-1] + b"?")
    array = hdf5_chunks.DeflatedArray.of(dataset)
    assert [array[row : row + 1, :1].item() for row in range(3)] == [5, -1, 7]
    with pytest.raises(OSError, match="filter returned failure"):
        array[3:, :]
    checked = file.create_dataset("b", (4,), "f4", compression=1, fletcher32=True)
    assert hdf5_chunks.DeflatedArray.of(checked) is None


def assert_header_is_h5netcdfs(path):
    with h5py.File(path) as file, h5netcdf.File(file, "r", phony_dims="sort") as root:
        variables = ordinary_variables(file)
        if variables is None:
            return False
        assert list(variables) == list(root.variables)
        for name, variable in variables.items():
            assert (variable.dims, variable.shape) == (root[name].dimensions, root[name].shape)
            assert list(variable.attrs) == list(root[name].attrs)
            for key, value in root[name].attrs.items():
                value = value.decode() if isinstance(value, bytes) else value
                np.testing.assert_array_equal(variable.attrs[key], value, strict=True)
    return True


def test_a_header_is_h5netcdfs(tmp_path):
    dataset = weather(steps=3).to_dataset("channel").assign(bare=("other", [1, 2]), scalar=1.5)
    dataset.a.attrs = {
        "list": ["é", "b"],
        "one": np.float32([2]),
        "two": [1, 2],
        "x": "K",
        "no": "",
    }
    write_netcdf(tmp_path / "c.nc", dataset, unlimited_dims=["time"])
    dataset.to_netcdf(tmp_path / "h.nc", engine="h5netcdf")
    assert assert_header_is_h5netcdfs(tmp_path / "c.nc")
    assert assert_header_is_h5netcdfs(tmp_path / "h.nc")


def test_the_headers_of_real_files_are_h5netcdfs(real_data):
    paths = [path for path in real_data.rglob("*.nc*") if path.is_file() and h5py.is_hdf5(path)]
    assert sum(map(assert_header_is_h5netcdfs, paths)) > len(paths) / 2


def _ending(day, hours):
    end = (day + np.timedelta64(hours, "h")).item()
    parts = ("year", "month", "day", "hour")
    return {f"{part}OfEndOfOverallTimeInterval": getattr(end, part) for part in parts}


def _period(template, hours):
    keys = {"productDefinitionTemplateNumber": template, "typeOfStatisticalProcessing": 1}
    return lambda day: keys | {"lengthOfTimeRange": hours} | _ending(day, hours)


@pytest.mark.parametrize(
    ("edition", "product_on", "repeats"),
    [
        (1, lambda day: {"P1": 30}, True),
        (1, lambda day: {"timeRangeIndicator": 4, "P1": 6, "P2": 30}, True),
        (1, lambda day: {"unitOfTimeRange": 3, "P1": 1}, False),
        (2, lambda day: {"forecastTime": 30}, True),
        (2, lambda day: {"indicatorOfUnitOfTimeRange": 3, "forecastTime": 1}, False),
        (2, _period(8, 30), True),
        (2, _period(11, 6), True),
        (2, _period(12, 6), False),
    ],
)
def test_a_header_that_recurs_on_other_days_is_read_once(monkeypatch, edition, product_on, repeats):
    days = np.array(["1999-12-28", "2000-01-28", "2000-02-28", "2001-02-28"], "datetime64[h]")
    grid = TrueGrid(next(iter(GRIDS)), edition, 0)
    content = b""
    for number, day in enumerate(days):
        keys = {"dataDate": int(f"{day.item():%Y%m%d}"), "dataTime": 0, **product_on(day)}
        values = number + np.arange(ROWS * COLUMNS)
        content += raw_grib(values, edition, **grid.keys, **keys)

    asked, read = [], grib.read_series_field
    monkeypatch.setattr(grib_repeats, "_known", {})
    monkeypatch.setattr(grib, "read_series_field", lambda *given: asked.append(1) or read(*given))
    quickly, _ = read_grib(content)
    assert len(asked) == (1 if repeats else len(days))
    monkeypatch.setattr(grib, "dated_header", lambda content: None)
    slowly, _ = read_grib(content)
    assert [piece.plain() for piece in quickly.pieces] == [piece.plain() for piece in slowly.pieces]
    assert len(set(quickly.pieces[0].times)) == len(days)
