import os
import signal
from pathlib import Path

import pytest
from archives import Site, weather
from hypothesis import settings

from wx_training.artifacts import shards

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"  # For this process alone: see `_one_device_for_children`.
os.environ.pop("WX_CONFIG", None)
# A background job starts with SIGINT ignored, which its children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _one_device_for_children():
    import jax

    jax.devices("cpu")
    del os.environ["JAX_NUM_CPU_DEVICES"]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def short_shards(monkeypatch):
    monkeypatch.setattr(shards, "MOST_STEPS", 10)


@pytest.fixture(scope="session")
def real_data():
    if "WX_REAL_DATA" not in os.environ:
        pytest.skip("set WX_REAL_DATA to the folder that holds era5_europe")
    return Path(os.environ["WX_REAL_DATA"]).resolve()


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """A site, its dataset and the truth: 60 steps over New Year, in shards of 7. Read only."""
    truth = weather("2001-12-24", 60, shape=(8, 12))
    site = Site(tmp_path_factory.mktemp("plain"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "MOST_STEPS", 7)
        return site, site.built(truth), truth
