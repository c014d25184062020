"""Giving times to yearly files that have none, from the length of the other years."""

from calendar import isleap
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.protocol import Untimed
from wx_catalog.errors import SettingNeededError
from wx_catalog.times import DAY


def shared_step(files: Sequence[tuple[str, Untimed]]) -> int | None:
    """The step in seconds that whole years imply. The last of several may still be growing."""
    unknown = [(label, file) for label, file in files if file.step_hours is None]
    years = sorted({file.year for _, file in unknown})
    steps: dict[int, str] = {}
    for label, file in unknown:
        if len(years) > 1 and file.year == years[-1]:
            continue
        lengths = (366, 365) if isleap(file.year) else (365,)
        a_day = next((file.count // days for days in lengths if file.count % days == 0), 0)
        if not a_day or DAY % a_day:
            raise SettingNeededError(
                f"{label}: has no timestamps, and its {file.count} steps do not fill {file.year} "
                "evenly. Set `step_hours` on its source."
            )
        steps.setdefault(DAY // a_day, label)
    if len(steps) > 1:
        found = "; ".join(f"{label} implies {step / 3600:g} h" for step, label in steps.items())
        raise SettingNeededError(
            f"Years without timestamps differ in length: {found}. "
            "Complete the shorter file, or set `step_hours` on the source."
        )
    return next(iter(steps), None)


def year_times(
    label: str, file: Untimed, implied_step: int | None, short_leap_year: str | None
) -> NDArray[np.int64]:
    step = round(file.step_hours * 3600) if file.step_hours else implied_step
    if step is None or step <= 0:
        raise SettingNeededError(
            f"{label}: has no usable time step. Set `step_hours` on its source."
        )
    offsets = np.arange(file.count, dtype=np.int64) * step
    if (file.count - 1) * step >= (365 + isleap(file.year)) * DAY:
        raise SettingNeededError(
            f"{label}: {file.count} steps of {step / 3600:g} h run past the end of {file.year}. "
            "Set `step_hours` on its source to the real step."
        )
    if isleap(file.year):
        if file.count * step == 365 * DAY and short_leap_year is None:
            raise SettingNeededError(
                f"{label}: has {file.count} steps, a day short of the leap year {file.year}, and "
                "no timestamps. Set `short_leap_year` on its source to no_feb_29 or no_dec_31."
            )
        if file.count * step <= 365 * DAY and short_leap_year == "no_feb_29":
            offsets[offsets >= 59 * DAY] += DAY
    return np.datetime64(f"{file.year:04}-01-01", "s").astype(np.int64) + offsets
