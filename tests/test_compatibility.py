"""What users wrote and stored with a release keeps working."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from archives import Site, frames_at
from public import public_lines
from runs import Recorder, logged
from stored import HOME, STREAM

from wx_assets.pipeline.repair import verify
from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.artifacts.runs import lineage
from wx_catalog.upkeep.diff import diff
from wx_catalog.upkeep.history import history
from wx_training import Stream, load_model
from wx_training.train.run import train


def test_the_public_interface_is_the_pinned_one():
    pinned, found = Path(__file__).with_name("public.txt").read_text().splitlines(), public_lines()
    made_optional = {line.partition("=")[0] for line in found}
    assert not set(pinned) - set(found) - made_optional, "a release had these, so they must stay"
    assert not set(found) - set(pinned), "add these to public.txt, or make them private"


@pytest.fixture(params=range(1, FORMAT + 1))
def old(request, tmp_path):
    site = Site(tmp_path)
    shutil.copytree(HOME / str(request.param), tmp_path, dirs_exist_ok=True)
    site.expected = json.loads((tmp_path / "expected.json").read_text())
    site.source = xr.load_dataset(site.data / "simulated.nc")
    site.truth = site.source[["a", "b"]].to_dataarray("channel").transpose("time", ...)
    return site


def test_a_catalog_opens_whole(old):
    encodings = old.folder.tags()
    assert encodings.keys() >= {"float32", "int16", "lz4"}
    for encoding in encodings:
        ds = old.open(version=encoding)
        assert xr.open_zarr(ds.store_path, chunks=None).sizes["time"] == len(old.truth)
        np.testing.assert_allclose(
            ds.to_xarray(), old.truth, atol=1e-4 * (encoding == "int16"), rtol=0
        )
        np.testing.assert_array_equal(ds.static["height"], old.source.height)
        np.testing.assert_array_equal(ds.stats["max"], old.truth[:24].max(("time", "lat", "lon")))
        assert ds.missing.sum() == 1
        assert set(ds.events.kind) == {"episode", "warm"}
    assert verify(old.project, "era5", repair=False)["damaged"] == []
    assert len(history(old.folder)) == len(encodings)
    assert "encoding" in diff(old.folder, "lz4", "float32")["settings"]
    assert [each["file"] for each in lineage(old.folder, "old")["files"]] == ["data/simulated.nc"]


def test_building_it_again_gives_the_same_version(old):
    assert old.built().version == old.open(version="float32").version


def test_a_stream_resumes(old):
    with Stream(ds := old.open(run="loop"), **STREAM) as stream:
        stream.load_state_dict(old.expected["state"])
        for times in old.expected["next_times"]:
            batch = next(stream)
            assert batch.times.astype(str).tolist() == times
            expected = np.nan_to_num(ds.normalize(frames_at(old.truth, batch.times[:, 2:])))
            np.testing.assert_array_equal(batch.targets, expected)


@pytest.mark.parametrize("old", range(2, FORMAT + 1), indirect=True)
def test_a_models_file_forecasts_as_it_did(old):
    forecast = load_model(old.root / "old.wxmodel").forecast(old.truth[:4], lead_hours=6)
    np.testing.assert_allclose(forecast[0, 0, 1], old.expected["forecast"], rtol=1e-6)


def test_a_training_resumes(old):
    """Other hardware may round differently, so the unbroken run is only close."""
    settings = old.project.dataset("era5").training
    assert (
        train(old.folder, "old", settings, Recorder(), None)["params_hash"]
        == old.expected["params_hash"]
    )
    for run in ("old", "unbroken"):
        train(
            old.folder, run, settings.model_copy(update={"steps": 8}), monitor := Recorder(), None
        )
        assert not monitor.warnings
    np.testing.assert_allclose(logged(old, "old").loss, logged(old, "unbroken").loss, rtol=1e-4)
