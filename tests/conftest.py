import gc
import os
import signal
import sys
from pathlib import Path

import pytest
import xarray as xr
from absl.logging import get_absl_handler
from archives import ROOT, Site, weather, write_netcdf
from compiling import quick_xla_flags, share_numba_compilations, share_xla_compilations
from forking import ForkingSubprocess
from hypothesis import settings
from remotes import isolate_cloud_clients

from wx_catalog.frames import shards

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"  # For this process alone: see `_one_device_for_children`.
if "PYTEST_XDIST_WORKER" not in os.environ:  # Many processes compile the same small model.
    _compiled = share_xla_compilations()
else:
    share_numba_compilations(os.environ["JAX_COMPILATION_CACHE_DIR"])
os.environ.setdefault("XLA_FLAGS", quick_xla_flags())
os.environ.pop("WX_CONFIG", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each process would compile wx again.
# So that a new process finds `sitecustomize`, and a trainer `linear_model`.
_import_path = [str(ROOT / "tests/support"), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _import_path))
# The tests run side by side, so a second thread in each would only spin.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Dask's profiler can deadlock a worker on Python 3.11: python/cpython#106883.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
isolate_cloud_clients()
# Dagster closes all logging handlers, and absl's would then close pytest's captured stream.
get_absl_handler().python_handler.stream = sys.__stderr__
# A background job starts with SIGINT ignored, which its children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


_LONGEST_FILES = ("sensor", "recovery", "docs", "browser", "cli", "daemon", "trainer_processes")


def pytest_collection_modifyitems(items):
    """Start with the files that take longest, so that no worker ends long after the others."""
    rank = {f"test_{name}.py": at for at, name in enumerate(_LONGEST_FILES)}
    items.sort(key=lambda item: rank.get(item.path.name, len(rank)))


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through all that has been imported.
    sys.dont_write_bytecode = True  # Python would keep a file that a test's full disk cuts short.


@pytest.fixture(scope="session", autouse=True)
def _one_device_for_children():
    import jax

    jax.devices("cpu")
    del os.environ["JAX_NUM_CPU_DEVICES"]


@pytest.fixture(autouse=True)
def _forked_trainers(request, monkeypatch):
    """For commands that run in this process. Those in a process of their own start theirs cold."""
    if request.node.get_closest_marker("integration"):
        monkeypatch.setattr("wx_assets.defs.supervisor.subprocess", ForkingSubprocess())


@pytest.fixture
def optimizing_xla(monkeypatch):
    """New processes compile as a user's do, which pays off in a training of real size."""
    monkeypatch.delenv("XLA_FLAGS")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def short_shards(monkeypatch):
    monkeypatch.setattr(shards, "MAX_STEPS", 10)


@pytest.fixture
def truth(site):
    """Three files of 20 steps in `site`, which are two short shards each."""
    data = weather(steps=60)
    for number in range(3):
        write_netcdf(site.data / f"{number}.nc", data[20 * number :][:20])
    return data


@pytest.fixture(scope="session")
def europe(real_data):
    """ERA5 over Europe as xarray reads it."""
    years = [xr.load_dataset(path) for path in sorted(real_data.glob("era5_europe/*.nc"))]
    whole = xr.concat(years, "valid_time").reset_coords(drop=True).to_dataarray("channel")
    return whole.rename(valid_time="time", latitude="lat", longitude="lon").transpose("time", ...)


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
        patch.setattr(shards, "MAX_STEPS", 7)
        return site, site.built(truth), truth
