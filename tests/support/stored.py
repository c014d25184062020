"""A tiny project with a catalog, a checkpoint, a model's file and a stream's state.

`python tests/support/stored.py` writes it for the current format, unless that is already there.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from archives import Site, weather, write_netcdf

from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.upkeep.tags import set_tag
from wx_training import Stream, load_model

HOME = Path(__file__).parents[1] / "formats"
STREAM = {"batch_size": 3, "seed": 7, "history": 2, "backend": "numpy"}
SETTINGS = {
    "splits": {"train": [None, "2001-01-06"], "val": ["2001-01-07", None]},
    "events": {"warm": {"channel": "a", "reduce": "mean", "above": 100.3}},
    "training": {
        "steps": 4,
        "batch_size": 2,
        "devices": 1,
        "rollout": 1,
        "validate_every": 0,
        "model_options": {"width": 4, "depth": 1},
    },
}
ENCODINGS = ("int16", "compact", "lz4", "float32")


def write(site):
    from wx_training.train.monitor import TrainingMonitor
    from wx_training.train.run import train

    data = weather(steps=32, channels="ab", shape=(4, 6))
    data[:, 1, 0, 0] = float("nan")
    dataset = data.to_dataset("channel").assign(height=data[0, 0].reset_coords(drop=True))
    write_netcdf(site.data / "simulated.nc", dataset, format="NETCDF3_CLASSIC")
    for encoding in ENCODINGS:
        with pytest.MonkeyPatch.context() as patch:
            if encoding == "lz4":  # As a store of thousands of shards is kept.
                patch.setattr("wx_catalog.frames.shards.MAX_STEPS", 12)
                patch.setattr("wx_assets.pipeline.store.zarr_store.MOST_LINKED_SHARDS", 2)
            set_tag(site.folder, encoding, site.built(**SETTINGS, encoding=encoding).version)
    training = site.project.dataset("era5").training
    trained = train(site.folder, "old", training, TrainingMonitor(), None)
    site.command_json("export", "era5", "--run", "old", "--format", "model", "--to", "old.wxmodel")
    forecast = load_model(site.root / "old.wxmodel").forecast(data[:4], lead_hours=6)
    with Stream(site.open(run="loop"), **STREAM) as stream:
        for _ in range(5):  # The next few batches cross into the second pass.
            next(stream)
        state = stream.state_dict()
        times = [next(stream).times.astype(str).tolist() for _ in range(4)]
    facts = {"state": state, "next_times": times, "params_hash": trained["params_hash"]}
    facts["forecast"] = forecast[0, 0, 1].values.tolist()
    (site.root / "expected.json").write_text(json.dumps(facts, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write(Site(Path(folder)))
        for marker in Path(folder).rglob("commit_success.txt"):
            marker.write_text("Committed.\n")  # Orbax writes its absolute path here.
        transient = shutil.ignore_patterns("cache", "locks", "scratch", "*.lock")
        shutil.copytree(folder, HOME / str(FORMAT), ignore=transient)
