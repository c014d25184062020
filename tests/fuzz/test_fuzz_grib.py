"""The GRIB message scanner, on damaged files."""

import io

import numpy as np
import pytest
from fuzzing import fuzz, mutated
from grib_truth import COLUMNS, ROWS, TrueGrid, read_grib
from writers import grib2_of, grib2_sections, raw_grib

from wx_assets.sources.formats.grib_messages import definition_of, find_fields, read_field
from wx_assets.sources.model.found import naming_file
from wx_training import WxError


def _files():
    field = np.arange(ROWS * COLUMNS, dtype="f4")
    gappy = np.where(field % 3, field, np.nan)
    old, new = (
        [raw_grib(each, edition, **TrueGrid("regular", edition, 0).keys) for each in (gappy, field)]
        for edition in (1, 2)
    )
    sections = grib2_sections(new[0])
    again = [sections[4], sections[5], b"\0\0\0\6\6\xfe", sections[7]]
    several = grib2_of([*sections.values(), *again, sections[3], *again])
    return [*old, *new, several, b"HTXA85 ECMF\r\r\n" + old[0] + bytes(9) + several + new[1]]


def _scan(content):
    """Each field that is found must be a whole message of one field, made of the file's bytes."""
    file = io.BytesIO(content)
    with naming_file("f.grib"):
        found = list(find_fields(file))
    for byte_ranges in found:
        message = read_field(file, byte_ranges)
        assert list(find_fields(io.BytesIO(message))) == [[[0, len(message)]]]
        assert definition_of(message)


def test_any_bytes_give_whole_messages_or_an_error():
    files = _files()
    fuzz(lambda generator: mutated(generator.choice(files), generator), _scan, count=4000)


def _with_bytes(section, at, new):
    sections = grib2_sections(_files()[3])
    sections[section] = sections[section][:at] + new + sections[section][at + len(new) :]
    return grib2_of(sections.values())


@pytest.mark.parametrize(
    ("at", "new", "cause"), [(5, b"\xff", "more values than"), (17, b"\xff\xff", "to the power of")]
)
def test_packing_that_eccodes_would_trust_is_refused(at, new, cause):
    with pytest.raises(WxError, match=cause):
        read_grib(_with_bytes(5, at, new))


def test_a_step_of_zero_needs_no_unit():
    """ecCodes never returns the valid time of such a message."""
    assert read_grib(_with_bytes(4, 17, b"\xff"))[0].pieces
