"""Working out the times of yearly HDF5 files that have no timestamps.

Such a file starts on 1 January of the year in its name. Its time step is given in wx.yaml or in
the file, or else follows from how many steps the complete years have.
"""

from calendar import isleap
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.protocol import Untimed
from wx_catalog.errors import SettingNeededError
from wx_catalog.times import DAY

_START_OF_FEBRUARY_29 = (31 + 28) * DAY  # In seconds since New Year.


def implied_step(files: Sequence[tuple[str, Untimed]]) -> int | None:
    """The time step in seconds that the lengths of these files imply, each given with its label.

    Files that state their step do not count, nor does the last of several years, which may still
    be growing. None if that leaves no file.
    """
    without_step = [(label, file) for label, file in files if file.step_hours is None]
    years = sorted({file.year for _, file in without_step})
    label_by_step: dict[int, str] = {}
    for label, file in without_step:
        may_be_growing = len(years) > 1 and file.year == years[-1]
        if not may_be_growing:
            label_by_step.setdefault(_step_of_whole_year(label, file), label)
    if len(label_by_step) > 1:
        examples = [f"{label} implies {step / 3600:g} h" for step, label in label_by_step.items()]
        raise SettingNeededError(
            f"Years without timestamps differ in length: {'; '.join(examples)}. "
            "Complete the shorter file, or set `step_hours` on the source."
        )
    return next(iter(label_by_step), None)


def _step_of_whole_year(label: str, file: Untimed) -> int:
    """Many archives leave a day out of leap years, so those may have 365 days too."""
    year_lengths = (366, 365) if isleap(file.year) else (365,)
    steps_per_day = next((file.count // days for days in year_lengths if file.count % days == 0), 0)
    if not steps_per_day or DAY % steps_per_day:
        raise SettingNeededError(
            f"{label}: has no timestamps, and its {file.count} steps do not fill {file.year} "
            "evenly. Set `step_hours` on its source."
        )
    return DAY // steps_per_day


def year_times(
    label: str, file: Untimed, default_step: int | None, short_leap_year: str | None
) -> NDArray[np.int64]:
    """The time of each step of a file, in seconds since 1970.

    `default_step` is in seconds, for a file that states none. `short_leap_year` is the setting
    that says which day a leap year of 365 days lacks.
    """
    step = round(file.step_hours * 3600) if file.step_hours else default_step
    if step is None or step <= 0:
        raise SettingNeededError(
            f"{label}: has no usable time step. Set `step_hours` on its source."
        )
    days_in_year = 366 if isleap(file.year) else 365
    if (file.count - 1) * step >= days_in_year * DAY:
        raise SettingNeededError(
            f"{label}: {file.count} steps of {step / 3600:g} h run past the end of {file.year}. "
            "Set `step_hours` on its source to the real step."
        )
    offsets = np.arange(file.count, dtype=np.int64) * step
    if isleap(file.year):
        duration = file.count * step
        if duration == 365 * DAY and short_leap_year is None:
            raise SettingNeededError(
                f"{label}: has {file.count} steps, a day short of the leap year {file.year}, and "
                "no timestamps. Set `short_leap_year` on its source to no_feb_29 or no_dec_31."
            )
        if duration <= 365 * DAY and short_leap_year == "no_feb_29":
            offsets[offsets >= _START_OF_FEBRUARY_29] += DAY
    new_year = np.datetime64(f"{file.year:04}-01-01", "s").astype(np.int64)
    return new_year + offsets
