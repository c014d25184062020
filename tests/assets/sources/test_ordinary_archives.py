"""What common producers write is read as it stands, and needs no correction."""

import numpy as np
import pytest
from numpy import float32 as f4
from raw_fields import read_raw, write_raw_netcdf
from timed_arrays import describe_times

MEAN = {"cell_methods": "time: mean"}
MONTHS = np.arange("1970-01", "1971-03", dtype="M8[M]").astype("M8[D]").astype(float)
DAYS = np.arange(1.0, 6.0)
# The times, the starts and the ends of their bounds, in days since 1970.
STAMPS = {
    "CDO's months of days, on their last": (MONTHS[1:] - 1, MONTHS[:-1], MONTHS[1:] - 1),
    "one such month": ([30.0], [0.0], [30.0]),
    "CDO's pentads, on their last day": (5 * DAYS + 4, 5 * DAYS, 5 * DAYS + 4),
    "days resampled to months by xarray": (MONTHS, MONTHS + 15, MONTHS + 16),
    "three hours resampled to days": (DAYS, DAYS + 10.5 / 24, DAYS + 13.5 / 24),
    "the day up to 09 UTC, at noon": (DAYS + 0.5, DAYS - 0.625, DAYS + 0.375),
}


@pytest.mark.parametrize("case", STAMPS)
def test_a_time_that_names_its_own_period_stays(case):
    times, starts, ends = STAMPS[case]
    bounds = np.stack([starts, ends], axis=1)
    piece = describe_times(times, bounds, MEAN, units="days since 1970-01-01")
    np.testing.assert_array_equal(piece.times, 86400 * np.array(times))
    assert not piece.corrections


def test_a_year_of_era5_rain_may_start_in_february():
    rain = {"long_name": "Total precipitation", "units": "m"}
    piece = describe_times(MONTHS[1:13], variable=rain, units="days since 1970-01-01")
    np.testing.assert_array_equal(piece.times, 86400 * MONTHS[1:13])


@pytest.mark.parametrize(
    "attrs",
    [
        {"valid_range": f4([150, 400]), "actual_range": f4([-30, 25])},
        {"valid_range": f4([-1e15, 1e15]), "_FillValue": f4(1e15)},
    ],
    ids=["NCEP's kelvins on Celsius", "MERRA-2"],
)
def test_a_range_that_says_nothing_changes_nothing(tmp_path, attrs):
    stored = np.linspace(-30, 25, 40, dtype=f4).reshape(1, 2, 20)
    write_raw_netcdf(tmp_path / "a.nc", stored, attrs)
    piece, values = read_raw(tmp_path / "a.nc")
    np.testing.assert_array_equal(values.ravel(), stored.ravel())
    assert not piece.corrections
