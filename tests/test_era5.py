"""Real ERA5, against xarray and the figures published with the data."""

import json

import numpy as np
import pytest
from archives import Site, assert_holds, frames_at, write_hdf5

from wx_training import Stream

SPLITS = {"train": [1987, 2022], "val": [2023, 2023], "test": [2024, None]}


@pytest.fixture(scope="module")
def truth(europe):
    return europe


@pytest.fixture(scope="module")
def era5(real_data, tmp_path_factory):
    """A site built from the real files, and what that first `wx build --json` printed."""
    site = Site(tmp_path_factory.mktemp("era5"))
    site.configure(source=str(real_data / "era5_europe"), splits=SPLITS)
    return site, site.command_json("build")["era5"]


def test_stored_values_equal_xarrays(era5, truth):
    assert_holds(era5[0].open(), truth)


def test_statistics_match_the_published_table(era5):
    stats = era5[0].open().stats
    np.testing.assert_allclose(stats["mean"], [101572.058, 284.49768], rtol=1e-6)
    np.testing.assert_allclose(stats["std"], [1003.912, 7.18603], rtol=1e-6)
    np.testing.assert_allclose(stats["min"], [94300.625, 240.73576], rtol=1e-6)
    np.testing.assert_allclose(stats["max"], [105283.375, 315.04224], rtol=1e-6)
    assert stats["count"].values.tolist() == [8768 * 21 * 31] * 2
    assert stats.units.values.tolist() == ["Pa", "K"]


def test_yearly_hdf5_gives_the_same_store(era5, truth, site):
    for year, data in truth.groupby("time.year"):
        write_hdf5(site.data / f"{year}.h5", data, bare=True)
    coords = {name: truth[name].values.tolist() for name in ("channel", "lat", "lon")}
    (site.data / "data.json").write_text(json.dumps({"coords": coords}))
    ds, original = site.built(splits=SPLITS), era5[0].open()
    assert ds.store_path.parent.name == original.store_path.parent.name
    np.testing.assert_array_equal(ds.to_xarray(), truth)
    np.testing.assert_array_equal(ds.stats["std"], original.stats["std"])


def test_a_second_build_reuses_everything(era5):
    site, first = era5
    second = site.command_json("build")["era5"]
    assert [each["reused"] for each in first["artifacts"].values()] == [False] * 5
    assert [each["reused"] for each in second["artifacts"].values()] == [True] * 5
    assert second["version"] == first["version"]
    assert (second["source_bytes_read"], second["bytes_written"]) == (0, 0)
    (warning,) = second["warnings"]
    assert "gap from 1989-12-31T18:00 to 2020-01-01T00:00" in warning


@pytest.mark.parametrize(
    ("split", "runs", "new_years"),
    [("train", [4384, 4384], {1988, 1989, 2021, 2022}), ("val", [1460], set())],
)
def test_windows_cross_new_year_but_no_gap_or_split(era5, truth, split, runs, new_years):
    options = {"history": 2, "num_steps": 3, "passes": 1, "drop_last": False, "normalize": False}
    times = []
    with Stream(era5[0].open(), split, 512, backend="numpy", **options) as stream:
        for batch in stream:
            np.testing.assert_array_equal(batch.targets, frames_at(truth, batch.times[:, 2:]))
            times.extend(batch.times[batch.mask])
    years = np.array(times).astype("datetime64[Y]").astype(int) + 1970
    assert len(np.unique(times, axis=0)) == len(times) == sum(run - 4 for run in runs)
    assert (np.diff(times) == np.timedelta64(6, "h")).all()
    assert set(years[years[:, 0] != years[:, -1], -1]) == new_years
    assert set(years.flat) == ({2023} if split == "val" else {1987, 1988, 1989, 2020, 2021, 2022})
