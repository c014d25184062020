"""A build with nothing to do answers at once, and only if a real one would say the same."""

import os
import shutil

import pytest
from archives import Site, run_python, weather, write_hdf5, write_netcdf

from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.pipeline.unchanged import answer_if_unchanged, remember_answer

SETTINGS = {"period": [None, "2001-01-20"], "events": {"storm": {"csv": "storms.csv"}}}
STORMS = "start,end\n2001-01-02,2001-01-03\n"


def build(site):
    result = build_dataset(BuildRequest(site.project, "era5"))
    remember_answer(result)
    return result.summary()


@pytest.fixture
def built(site):
    write_netcdf(site.data / "a.nc", weather())
    (site.root / "storms.csv").write_text(STORMS)
    build(site.configure(**SETTINGS))
    return site


def keep_size_and_time(site):
    path = site.data / "a.nc"
    before = path.stat()
    write_netcdf(path, weather(seed=1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "a new file": lambda site: write_netcdf(site.data / "b.nc", weather("2001-01-11", 4)),
    "other values": keep_size_and_time,
    "a renamed file": lambda site: (site.data / "a.nc").rename(site.data / "b.nc"),
    "a download under way": lambda site: shutil.copy(site.data / "a.nc", site.data / "b.nc.part"),
    "a setting": lambda site: site.configure(**SETTINGS, stats={"strides": [1, 2]}),
    "the audit": lambda site: site.configure(**SETTINGS, audit={"exclude": ["2001-01-02"]}),
    "the events' file": lambda site: (site.root / "storms.csv").write_text(STORMS + STORMS[10:]),
    "a lost shard": lambda site: (site.open().store_path / "fields/c.0.0.0.0").unlink(),
    "lost statistics": lambda site: shutil.rmtree(site.home / "normalization_stats"),
    "no latest version": lambda site: (site.home / "latest.json").unlink(),
    "no sources": lambda site: shutil.rmtree(site.data),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_calls_for_a_real_build(built, change):
    assert answer_if_unchanged(built.project, "era5")
    CHANGES[change](built)
    assert answer_if_unchanged(built.project, "era5") is None


def test_newer_code_calls_for_a_real_build(built, monkeypatch):
    monkeypatch.setattr("wx_assets.pipeline.unchanged.code_version", lambda asset: "99")
    assert answer_if_unchanged(built.project, "era5") is None


def test_the_answer_is_a_real_builds_with_its_lasting_warnings_alone(built):
    write_netcdf(built.data / "later.nc", weather("2001-03-01", 4))
    shutil.copy(built.data / "a.nc", built.data / "b.nc.part")
    first = build(built)
    answer = answer_if_unchanged(built.project, "era5")
    assert len(first["warnings"]) > len(answer["warnings"]) > 0
    assert answer == build(built)


@pytest.mark.integration
def test_the_daily_commands_import_nothing_heavy(tmp_path):
    site = Site(tmp_path)
    write_hdf5(site.data / "a.h5", weather())
    version = site.command_json("build")["era5"]["version"]
    code = """
import sys
from wx_assets.cli import app
for command in ("build", "status"):
    app([command, "--config", sys.argv[1]], standalone_mode=False)
print(*sys.modules)
"""
    *said, loaded = run_python(code, site.config).splitlines()
    assert sum(f"at version {version}" in line for line in said) == 2
    assert not {"dagster", "xarray", "numba", "pandas", "h5py", "zarr"} & set(loaded.split())
