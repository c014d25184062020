"""A new setting changes nothing that is hashed or recorded, until a user sets it.

Each `Later...` class stands for a model of a later release, which has one more setting.
"""

import pytest

from wx_assets.config.schema import AuditConfig, DatasetConfig
from wx_assets.config.sources import Axes, ReadOptions, SourceConfig
from wx_assets.config.stats import Normalization, StatsConfig
from wx_catalog.grids.region import Region


class LaterAxes(Axes):
    point: str = "point"


class LaterReadOptions(ReadOptions):
    axes: LaterAxes | None = None
    strict: bool = False


class LaterSource(SourceConfig):
    retries: int = 3


class LaterNormalization(Normalization):
    clip: float | None = None
    centre: bool = True


class LaterStats(StatsConfig):
    normalize: dict[str, LaterNormalization] = {}
    bins: int = 64


class LaterAudit(AuditConfig):
    tolerance: float = 1.0


class LaterRegion(Region):
    margin: int = 0


class LaterDataset(DatasetConfig):
    source: list[LaterSource]
    stats: LaterStats = LaterStats()
    audit: LaterAudit = LaterAudit()
    region: LaterRegion | None = None
    derive: dict[str, str] = {}


OPTIONS = {"axes": {"time": "n"}, "lon": {"first": 0.0, "step": 45.0}, "preliminary": False}
STATS = {"normalize": {"tp": {"method": "log", "epsilon": 0.5}, "*": {}}}
DATASET = {
    "source": [{"path": "data", "step_hours": 6.0}],
    "region": {"lat": [0.0, 10.0]},
    "stats": STATS,
    "audit": {"suspect": "fail"},
}


@pytest.mark.parametrize("model", [ReadOptions, LaterReadOptions])
def test_a_fingerprint_hashes_only_the_read_options_that_are_set(model):
    assert model().identity() == {}
    assert model(**OPTIONS).identity() == OPTIONS
    assert model().unused((), "GRIB") == []


@pytest.mark.parametrize("model", [StatsConfig, LaterStats])
def test_the_statistics_hash_the_keys_of_stored_catalogs(model):
    defaults = {"weighting": "area", "strides": [1], "normalize": {}}
    assert model().identity() == model(version="v1", dataset="other").identity() == defaults
    assert model(**STATS).identity() == defaults | {
        "normalize": {
            "tp": {"method": "log", "epsilon": 0.5, "top": None},
            "*": {"method": "standard", "epsilon": None, "top": None},
        }
    }
    assert model(**STATS).normalization("tp").method_and_options() == STATS["normalize"]["tp"]
    assert model(**STATS).normalization("t2m").method_and_options() == {"method": "standard"}


@pytest.mark.parametrize("model", [DatasetConfig, LaterDataset])
def test_provenance_records_only_the_data_settings_that_are_set(model):
    config = model(**DATASET, training={"steps": 3}, executor={"workers": 2})
    assert config.data_settings() == DATASET
    assert config.selection_settings() == {"region": DATASET["region"]}


def test_a_new_setting_counts_once_it_is_set():
    assert LaterReadOptions(strict=True).identity() == {"strict": True}
    assert LaterReadOptions(axes={"point": "cell"}).identity() == {"axes": {"point": "cell"}}
    assert LaterStats(bins=8).identity()["bins"] == 8
    clipped = LaterStats(normalize={"tp": {"clip": 3}})
    assert clipped.identity()["normalize"]["tp"]["clip"] == 3
    assert clipped.normalization("tp").method_and_options() == {"method": "standard", "clip": 3}
    derived = LaterDataset(**DATASET, derive={"wind": "hypot(u, v)"})
    assert derived.data_settings() == DATASET | {"derive": {"wind": "hypot(u, v)"}}
