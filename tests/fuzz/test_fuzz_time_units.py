"""Any time coordinate gives times that can be shown, or is refused. A well-formed one is right."""

from datetime import datetime, timedelta

import numpy as np
from fuzzing import fuzz, mutated
from timed_arrays import describe_times

from wx_catalog.times import TimeAxis
from wx_training import WxError

UNITS = {"seconds": 1, "s": 1, "min": 60, "Hours": 3600, "hr": 3600, "d": 86400, "weeks": 604800}
FORMS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.0", "%Y%m%dT%H%M%S", "%Y%m%d %H:%M:%S"]
ZONES = {"": 0, "Z": 0, " UTC": 0, " -6": -360, "+05:30": 330, " -0930": -570, " +1:00": 60}
WORDS = ["months", "years", "days", "ns", "0", "3", "-4713", "0000", "1582-10-10", "9999-12-31"]
CALENDARS = ["", "standard", "noleap", "360_day", "julian", "proleptic_gregorian", "none", "utc"]
METHODS = ["", "time: mean", "time: sum", "time: point", "area: time: max (", "time:", ": :"]
EXTREMES = [0, 1, -1, 0.5, 31, 20000315, 20001332.5, 1e9, 1e18, -1e38, np.nan, np.inf]


def _well_formed(generator):
    """Units, and the time that the value 7 stands for in them."""
    unit, zone = generator.choice(list(UNITS)), generator.choice(list(ZONES))
    local = datetime(1600, 1, 1) + timedelta(seconds=generator.randrange(2 * 10**10))
    word = generator.choice([" since ", " after ", "  from ", " ref ", " @ ", "@"])
    units = f"{unit}{word}{local.strftime(generator.choice(FORMS))}{zone}"
    return units, local + timedelta(minutes=-ZONES[zone], seconds=7 * UNITS[unit])


def _coordinate(generator):
    units, truth = _well_formed(generator)
    if generator.random() < 0.25:
        return {"values": np.array([7]), "units": units}, truth
    words = units.split()
    words[generator.randrange(len(words))] = generator.choice(WORDS)
    damaged = mutated(units.encode(), generator).decode("latin-1")
    choices = EXTREMES[: generator.choice([5, 5, len(EXTREMES)])]
    with np.errstate(all="ignore"):
        numbers = np.array([generator.choices(choices, k=3) for _ in range(generator.randrange(4))])
        numbers = numbers.reshape(-1, 3).astype(generator.choice(["f8", "f4", "f2", "i8", "u1"]))
    coordinate = {
        "values": numbers[:, 0],
        "bounds": generator.choice([None, numbers[:, 1:]]),
        "units": generator.choice([units, damaged, " ".join(words), "", "months since 1-1"]),
        "calendar": generator.choice(CALENDARS),
        "variable": {"cell_methods": generator.choice(METHODS)},
        "options": {"time_stamp": generator.choice([None, None, "start", "middle", "end"])},
    }
    if generator.random() < 0.2:
        coordinate["climatology"] = "spans"
    return coordinate, None


def _decode(given):
    coordinate, truth = given
    try:
        piece = describe_times(**coordinate)
    except WxError as error:
        assert truth is None, error
        raise
    times = TimeAxis(piece.times, piece.calendar)
    shown = [times.iso(index) for index in range(len(times))]
    assert truth is None or datetime.fromisoformat(shown[0]) == truth


def test_any_time_coordinate_gives_times_or_is_refused():
    fuzz(_coordinate, _decode, count=400)
