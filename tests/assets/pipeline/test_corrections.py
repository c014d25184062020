"""An upgrade reads again only what an earlier release misread, and says why the version changed."""

import pytest
from archives import assert_holds

from wx_assets.pipeline import inputs
from wx_assets.pipeline.execution.revisions import DESCRIBING
from wx_assets.pipeline.inventory import descriptions
from wx_assets.pipeline.status import status
from wx_assets.pipeline.store import zarr_store
from wx_assets.sources.formats.netcdf import NetCDF

CAUSE = "its values were too low"


@pytest.fixture
def earlier(site, truth, short_shards):
    """The dataset as a release with an earlier `DESCRIBING` built it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs, "_LAST_BUILD_KEY", "built from")
        for module in (descriptions, zarr_store):
            patch.setattr(module, "DESCRIBING", DESCRIBING - 1)
        return site.built()


def correct_first_file(monkeypatch, truth, by):
    """Have the reader flag the pieces of 0.nc, and add `by` to all that it reads from now on."""
    describe, read = NetCDF.describe, NetCDF.read
    start = truth.time.values[0].astype("M8[s]").astype(int)

    def flagging(self):
        contents = describe(self)
        if contents.pieces[0].times[0] != start:
            return contents
        pieces = [piece.model_copy(update={"corrections": [CAUSE]}) for piece in contents.pieces]
        return contents.model_copy(update={"pieces": pieces})

    def adding(self, piece, box, out):
        read(self, piece, box, out)
        out += by

    monkeypatch.setattr(NetCDF, "describe", flagging)
    monkeypatch.setattr(NetCDF, "read", adding)


def test_data_that_was_read_rightly_is_left_alone(site, earlier):
    assert status(site.project, "era5")["up_to_date"]
    stages = site.build().values()
    assert all(stage.reused and not stage.source_bytes_read for stage in stages)
    assert len(list(site.folder.records.iterdir())) == 1


def test_a_corrected_value_gives_a_new_version_and_one_line(site, truth, earlier, monkeypatch):
    correct_first_file(monkeypatch, truth, by=0.125)
    assert f"data/0.nc: {CAUSE}" in status(site.project, "era5")["stale"]["zarr_store"][0]
    stages = site.build()
    assert stages["zarr_store"].source_bytes_read == truth[:20].nbytes
    assert stages["dataset"].warnings == [
        f"This corrects version {earlier.version}, which an earlier wx misread. data/0.nc: {CAUSE}."
    ]
    assert_holds(site.open(version=earlier.version), truth)
    truth[:20] += 0.125
    assert_holds(site.open(), truth)
    assert status(site.project, "era5")["up_to_date"]
    assert site.warnings() == []


def test_a_correction_that_changes_no_value_writes_nothing(site, truth, earlier, monkeypatch):
    correct_first_file(monkeypatch, truth, by=0)
    stages = site.build().values()
    assert all(stage.reused and not (stage.bytes_written or stage.warnings) for stage in stages)
    assert status(site.project, "era5")["up_to_date"]
