"""The names that released catalogs hold. If one changes, users rebuild and lose their versions.

The source is a checked-in file, as the cache's keys hash its bytes.
"""

import shutil
from dataclasses import dataclass

import pytest
from archives import ROOT

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.frames import shards
from wx_catalog.frames.shards import ShardLayout

LAYOUT = {"channels": 2, "height": 4, "width": 6, "chunk_channels": 2, "steps": 17}
GOLDEN = {
    "float32": {
        "version": "b788a0757a6967e3",
        "shards": ["fcf0cca166d1cdd14791fa8cd8bb77a8", "84765e4daa05821dd39c84bc9267404a"],
        "shard_keys": ["0228f46dc6bd45c977e78337c77ed9c0", "1facb3612aefbc40c8812db239a3ea83"],
    },
    "lz4": {
        "version": "2627e9bcded9b750",
        "shards": ["7dd94531888a239b24d400d419bfb2e0", "215ecf1f38497b51796c00505b8e66e3"],
        "shard_keys": ["7fda4abd052c757f53ef2d5b7a4628fd", "92df83924c07f6e34e88a8664d5d0b5f"],
    },
    "int16": {
        "version": "eb6f9011aad36675",
        "shards": ["901738d00811261b74c3eae14ada13d2", "c215c62c8bbf79e0b96564e717f1feb3"],
        "shard_keys": ["5e779cc50cb9c0554bc437ee587b37c7", "a048fd9c604548aae2a1043a4de7abe9"],
    },
}


@dataclass(frozen=True)
class LaterLayout(ShardLayout):
    """A layout as a later release might have it."""

    further: int = 1


@pytest.mark.parametrize("layout_class", [ShardLayout, LaterLayout])
@pytest.mark.parametrize("encoding", GOLDEN)
def test_names_are_those_of_the_release(site, monkeypatch, encoding, layout_class):
    monkeypatch.setattr(shards, "MAX_STEPS", LAYOUT["steps"])
    monkeypatch.setattr(ShardLayout, "choose", layout_class.choose)
    shutil.copy(ROOT / "tests/formats/1/data/simulated.nc", site.data)
    artifact = artifacts_of(site.built(encoding=encoding)).store.artifact

    linked = sorted(artifact.inventory.linked.items())
    assert GOLDEN[encoding] == {
        "version": artifact.version,
        "shards": [name for path, (_, name) in linked if path.startswith("data.zarr")],
        "shard_keys": sorted(path.name for path in site.home.glob("cache/shards/*/*")),
    }
    layout = layout_class.from_record(artifact.details["layout"])
    assert layout.to_record() == LAYOUT | {"encoding": encoding}


def test_an_old_record_gives_a_further_field_its_default():
    record = LAYOUT | {"encoding": "float32"}
    layout = LaterLayout.from_record(record)
    assert layout.further == 1
    assert layout.to_record() == record
