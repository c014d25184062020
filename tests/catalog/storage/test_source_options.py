"""A mistake in a source's options is told in the user's words."""

import pytest

from wx_assets.config.sources import ReadOptions
from wx_catalog.errors import WxError


@pytest.mark.parametrize(
    "option", [{"lat": "north"}, {"lon": {"first": 0}}, {"member": [1]}, {"select": {"a": [1]}}]
)
def test_a_value_of_the_wrong_form(site, option):
    with pytest.raises(WxError, match=r"\A[^\n]*source\.(\w+|select\.a): expected [^\n]*\Z"):
        site.configure(source={"path": "data", **option}).project  # noqa: B018


def test_a_start_that_is_no_day():
    with pytest.raises(WxError, match="`start: 2001-02-30` is no day"):
        ReadOptions(start="2001-02-30", step_hours=6).counted_times(2)
    times = ReadOptions(start="1970-01-02T01:02:03", step_hours=1).counted_times(2)
    assert times.tolist() == [90123, 93723]
