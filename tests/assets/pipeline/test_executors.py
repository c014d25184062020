"""Any chunking, any number of workers, processes and a real Dask cluster give one version."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import xarray as xr
from archives import Site, assert_holds, weather, write_hdf5, write_netcdf
from processes import free_port, group_has_ended, started, wait_until

from wx_assets.config.schema import ExecutorConfig
from wx_assets.pipeline.execution.workers import Workers, Workload
from wx_assets.pipeline.store import pending_shards, scratch, spill
from wx_training import WxError

pytestmark = pytest.mark.usefixtures("short_shards")


@pytest.mark.parametrize("chunks", [(95, 1, 2, 3), (40, 2, 5, 8), (11, 3, 1, 1)])
def test_long_chunks_are_decoded_once(site, monkeypatch, chunks):
    monkeypatch.setattr(spill, "_TILE_BYTES", 5000)
    monkeypatch.setattr(scratch, "_SCRATCH_BYTES", 9000)
    data = weather(steps=190)
    turned = data.isel(lat=slice(None, None, -1)).roll(lon=3, roll_coords=True)
    write_hdf5(site.data / "a.h5", turned[:95], chunks=chunks, compression="gzip")
    encoding = {name: {"zlib": True, "chunksizes": (chunks[0], *chunks[2:])} for name in "abc"}
    write_netcdf(site.data / "b.nc", turned[95:], encoding=encoding)
    expected = data.sel(channel=["c", "a"])
    stages = site.configure(channels=["c", "a"]).build()
    assert stages["zarr_store"].source_bytes_read == expected.nbytes
    assert_holds(site.open(), expected)
    assert not (site.home / "scratch").exists()


@pytest.mark.integration
def test_compressed_sources_go_to_processes(site, monkeypatch):
    data = weather(steps=60)
    write_hdf5(site.data / "a.h5", data, chunks=(1, 3, 5, 8), compression="gzip")
    monkeypatch.setattr(pending_shards, "BYTES_WORTH_PROCESSES", 0)
    # This breaks reading in this process alone.
    monkeypatch.setattr("wx_assets.sources.formats.yearly.YearlyHDF5.read", None)
    ds = site.configure(executor={"workers": 2}).built()
    assert_holds(ds, data)


@pytest.mark.integration
def test_worker_processes_end_with_a_killed_build(tmp_path):
    code = """
import pathlib, time
from wx_assets.pipeline.execution.workers import ExecutorConfig, Workload, Workers
workers = Workers(ExecutorConfig(workers=2), pathlib.Path())
for _ in workers.run(time.sleep, [0, 999, 999], Workload("", needs_processes=True)):
    pathlib.Path("running").touch()
"""
    with started([sys.executable, "-c", code], cwd=tmp_path) as build:
        wait_until((tmp_path / "running").exists)
        build.kill()
        assert wait_until(lambda: group_has_ended(build))


def test_the_budget_bounds_the_tasks_under_way(site, truth):
    running, most = set(), []

    def task(number):
        running.add(number)
        most.append(len(running))
        sum(range(300_000))
        running.remove(number)

    workers = Workers(ExecutorConfig(workers=8, memory="250 MB"), site.root)
    assert len(list(workers.run(task, range(40), Workload("", memory=100_000_000)))) == 40
    assert max(most) <= 2
    with pytest.raises(WxError, match=r"needs .* for one task, more than 1.0 kB. Raise `executor"):
        site.built(executor={"memory": "1kB"})


@pytest.mark.integration
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_version(site, tmp_path):
    data = weather(steps=900)
    for number in range(3):
        write_netcdf(site.data / f"{number}.nc", data[300 * number :][:300])
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    dask = [sys.executable, "-m", "dask"]
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"]
    with ExitStack() as stack:
        stack.enter_context(started([*dask, "scheduler", "--port", port, *quiet], cwd=tmp_path))
        command = [*dask, "worker", address, "--no-nanny", "--nthreads", 1, *quiet]
        workers = [stack.enter_context(started(command, cwd=tmp_path)) for _ in range(2)]
        from distributed import Client

        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        building = stack.enter_context(ThreadPoolExecutor()).submit(
            site.built, executor={"dask": address}
        )
        wait_until(lambda: building.done() or len([*site.home.glob("pool/*/*")]) >= 10)
        os.kill(workers[0].pid, signal.SIGKILL)
        assert len([*site.home.glob("pool/*/*")]) < 90
        ds = building.result(240)
        assert len(client.nthreads()) == 1
    alone = Site(tmp_path / "alone").built(data)
    assert ds.version == alone.version
    assert_holds(ds, data)
    xr.testing.assert_identical(ds.stats, alone.stats)


def test_dask_that_is_missing_or_silent_is_named(site, truth, monkeypatch):
    import dask

    site.configure(executor={"dask": f"tcp://127.0.0.1:{free_port()}"})
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(WxError, match="no Dask scheduler answers"),
    ):
        site.build()
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(WxError, match="needs wx's extra 'dask'"):
        site.build()
