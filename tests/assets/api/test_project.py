"""`Project` gives what the commands give, and leaves its caller's process as it was."""

import datetime
import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from archives import assert_holds, weather, write_netcdf
from point_archives import point_weather, write_points

from wx_assets import Project
from wx_assets.defs.instance import open_instance
from wx_assets.pipeline.execution import pools
from wx_training import WxError

ALL_FOR_TRAINING = {"train": [None, None]}
READER = """
from point_archives import PointReader

class Reader(PointReader):
    def read(self, piece, box, out):
        out[:] = {}
"""


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    root = logging.getLogger()
    return Path.cwd(), dict(os.environ), list(sys.path), handlers, root.level, list(root.handlers)


def test_each_method_gives_what_its_command_gives(site, truth):
    project = Project(site.root)
    first = project.build(tag="first")
    assert_holds(first, truth)
    write_netcdf(site.data / "3.nc", weather("2001-01-16", 4))
    assert project.status() == site.command_json("status")["era5"]
    site.configure(channels=["b"])  # The file is read again at each call.
    assert project.build("era5").channels == ("b",)

    assert project.open(version="first").version == first.version
    assert project.log() == site.command_json("log")["era5"]
    assert project.diff("first")["channels"] == site.command_json("diff", "first")["channels"]
    assert project.lineage("era5") == site.command_json("lineage")
    assert project.verify()["damaged"] == []
    assert project.lineage(file=site.data / "0.nc") == []
    exported = project.export(to=site.root / "out", format="csv", version="first")
    assert [Path(path).suffix for path in exported["files"]] == [".csv"]
    with open_instance(site.catalog) as instance:
        assert [run.tags["wx/launched_by"] for run in instance.get_runs()] == ["python"] * 2
    assert project.gc(keep_days=0)["removed"] == []
    project.tag("first", delete=True)
    assert project.gc(keep_days=0)["removed"] == [first.version]


def test_a_mapping_builds_the_version_of_the_same_file_in_any_thread(site, truth):
    period = [datetime.date(2001, 1, 2), np.datetime64("2001-01-09T06")]
    settings = {"source": Path("data"), "channels": range(2), "period": period}
    settings |= {"splits": ALL_FOR_TRAINING, "coarsen": np.int64(1)}
    project = Project({"catalog": "other", "datasets": {"era5": settings}}, root=site.root)
    with ThreadPoolExecutor() as threads:
        ds = threads.submit(project.build).result()
    assert ds.version == site.built(channels=[0, 1], period=["2001-01-02", "2001-01-09T06"]).version
    assert project.build(stats={"strides": (2,)}).stats.stride.values.tolist() == [2]
    assert project.open().version == ds.version


def test_a_build_leaves_the_process_as_it_was_and_runs_a_changed_reader(site, tmp_path):
    write_points(site.data / "all.nc", point_weather(steps=4))
    site.configure(source={"path": "data", "reader": "mine:Reader"})
    log = logging.FileHandler(tmp_path / "my.log", "w")
    before = process_state()
    for value in (1, 22):
        (site.root / "mine.py").write_text(READER.format(value))
        assert (Project(site.config).build().to_xarray() == value).all()
    assert process_state() == before
    assert "mine" not in sys.modules
    log.emit(logging.makeLogRecord({"msg": "still open"}))
    log.close()
    assert (tmp_path / "my.log").read_text() == "still open\n"


def test_an_interrupt_of_a_stalled_build_returns_and_the_next_build_works(site, monkeypatch):
    data = weather(steps=4)
    write_netcdf(site.data / "all.nc", data)
    released = threading.Event()

    def stall(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(60)
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr(pools, "_SECONDS_TO_STOP", 0.05)
        patch.setattr("wx_assets.sources.formats.netcdf.NetCDF.read", stall)
        with pytest.raises(KeyboardInterrupt):
            Project(site.root).build()
    try:
        assert_holds(Project(site.root).build(), data)
    finally:
        released.set()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda site: Project(site.data), "wx.yaml: no such file"),
        (lambda site: Project(site.config, root="."), "`root` goes with a mapping"),
        (lambda site: Project({}, root=site.root / "no"), "no such folder"),
        (lambda site: Project({"datasets": {"a": {"sorce": "x"}}}), r"^The project: .*'source'\?"),
        (lambda site: Project({"datasets": {"a": {"source": print}}}), "cannot be a setting"),
        (lambda site: Project(3), "`config` is 3"),
        (lambda site: Project(site.root).build("era"), "Did you mean 'era5'"),
        (lambda site: Project(site.root).build(), "data"),
        (lambda site: Project(site.root).train(), "`run` is required"),
        (lambda site: Project(site.root).train("era5", "a"), "by its keyword"),
        (lambda site: Project(site.root).train(run="a", steps=0), "`steps` is 0"),
        (lambda site: Project(site.root).train(run="a", step=5), "Did you mean 'steps'"),
        (lambda site: Project(site.root).lineage("a", file="b"), "either a run"),
        (lambda site: Project(site.root).open(), "wx build"),
    ],
)
def test_a_mistake_is_a_wx_error(site, mistake, message):
    with pytest.raises(WxError, match=message):
        mistake(site)


def test_code_in_the_notebook_itself_is_refused(site, truth):
    site.configure(source={"path": "data", "reader": "__main__:Reader"})
    with pytest.raises(WxError, match="Put it in a module"):
        Project(site.root).status()


@pytest.mark.integration
def test_worker_processes_do_not_run_a_script_again(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "from wx_assets.pipeline.execution.pools import on_processes\n"
        "print('started', flush=True)\n"
        "with on_processes(2) as (pool, _):\n"
        "    print(pool.submit(abs, -3).result())\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["started", "3"], done.stderr
