"""Steps that are appended to a Zarr store after the end of `period` are mentioned once."""

from archives import assert_holds, weather
from writers import write_zarr


def test_steps_after_the_period_are_mentioned_once(site):
    truth = weather(channels="abc")
    write_zarr(site.data / "early.zarr", truth[:, :1])
    write_zarr(site.data / "late.zarr", truth[:20, 1:2])
    write_zarr(site.data / "other.zarr", truth[:20, 2:])
    site.configure(period=[None, "2001-01-05"], channels=["a", "b"])
    assert not [line for line in site.warnings() if "`period` in wx.yaml ends" in line]

    write_zarr(site.data / "late.zarr", truth[20:, 1:2], append_dim="time")
    write_zarr(site.data / "other.zarr", truth[20:, 2:], append_dim="time")
    stages = site.build().values()
    assert all(stage.reused for stage in stages)
    (line,) = [line for stage in stages for line in stage.warnings]
    assert line.startswith("data/late.zarr: left out from where `period` in wx.yaml ends.")
    assert site.warnings() == []
    assert_holds(site.built(channels=["a", "b"]), truth[:, :2])
