"""Commands on a project of several datasets, and options that are given twice."""

import json

from archives import write_netcdf

from wx_training import open_dataset

ALL_TIMES = {"splits": {"train": [None, None]}}


def configure(site, **sources):
    datasets = {name: {"source": source, **ALL_TIMES} for name, source in sources.items()}
    site.config.write_text(json.dumps({"datasets": datasets}))


def test_a_failing_dataset_is_named_and_stops_no_other(site, truth):
    configure(site, lost="nowhere", era5="data")
    done = site.command("build", "--json")
    assert done.returncode == 1
    assert "error: 1 of 2 datasets failed: lost.\nlost: " in done.stderr
    assert json.loads(done.stdout)["era5"]["version"] == site.open().version


def test_gc_keeps_a_version_that_is_another_datasets_source(site, truth):
    old = site.built().version
    write_netcdf(site.data / "0.nc", truth[:20] + 1)
    site.build()
    for path in ({"path": "catalog", "dataset": "era5"}, {"path": "catalog/datasets/era5"}):
        configure(site, era5="data", alps=path | {"version": old[:10]})
        assert site.command_json("gc", "--keep-days", 0)["era5"]["kept"][old] == ["source of alps"]
    configure(site, era5="data")
    assert site.command_json("gc", "--keep-days", 0)["era5"]["removed"] == [old]


def test_gc_mentions_a_dataset_that_has_left_and_frees_it_by_name(site, truth):
    version = site.built().version
    configure(site, other={"path": "catalog", "dataset": "era5"})
    assert "`wx gc era5` frees" in site.command("gc", "--keep-days", 0).stderr
    assert site.command_json("gc", "era5", "--keep-days", 0)["era5"]["removed"] == []
    assert open_dataset(site.catalog, "era5").version == version

    configure(site, other="data")
    assert site.command_json("gc", "era5")["era5"]["removed"] == []  # It is recent.
    freed = site.command_json("gc", "era5", "--keep-days", 0)["era5"]
    assert freed["removed"] == [version]
    assert freed["bytes_freed"] > truth.nbytes
    assert site.command("gc").stderr == ""
    assert site.configure().built().version == version


def test_an_option_that_is_given_twice_gives_a_warning(site):
    assert "--keep-days takes one value" in site.command("gc", *["--keep-days", 1] * 2).stderr
    assert "warning" not in site.command("export", *["--format", "csv"] * 2).stderr
