"""Rebuilding, retraining and hashing again, under the real daemon of `wx ui`."""

import time

import pytest
from archives import Site, weather, write_netcdf
from processes import wait_until
from runs import LINEAR
from server import QUICK, serving

from wx_catalog.storage.locks import locked

pytestmark = pytest.mark.integration

CRASHES_ONCE = 'if mkdir crashed; then exit 9; fi; exec "$@"'


def test_the_sensor_follows_the_archive_with_no_click(site, tmp_path):
    data = weather(steps=100)
    site.configure(automation=QUICK)

    def arrives(values):
        """Within two minutes, on disk and in the UI."""
        expected = Site(tmp_path / "fresh").built(values).version
        wait_until(lambda: (site.folder.latest() or {}).get("version") == expected, 120)
        ui.wait_until(lambda: ui.versions().get("dataset") == expected, 20)
        assert site.open().version == expected

    write_netcdf(site.data / "a.nc", data[:20])
    with serving(site) as ui:
        arrives(data[:20])
        write_netcdf(site.data / "b.nc", data[20:40])
        arrives(data[:40])
        write_netcdf(tmp_path / "c.nc", data[40:60])
        with (tmp_path / "c.nc").open("rb") as whole, (site.data / "c.nc").open("wb", 0) as copy:
            while copy.write(whole.read(1000)):
                time.sleep(0.8)
        arrives(data[:60])
        changed = data.copy()
        changed[:20] += 0.5
        write_netcdf(site.data / "a.nc", changed[:20])
        arrives(changed[:60])
        write_netcdf(site.data / "a.nc", data[:20])
        arrives(data[:60])
        # Hold a run between its listing of the files and its end, and change them meanwhile.
        stores = set(site.folder.versions("zarr_store"))
        write_netcdf(site.data / "d.nc", data[60:80])
        while not set(site.folder.versions("zarr_store")) - stores:
            time.sleep(0.02)
        with locked(site.folder.lock("build")):
            write_netcdf(site.data / "e.nc", data[80:90])
            time.sleep(6)
            ui.wait_until(lambda: "under way" in ui.skip_reason("watch_era5"), 20)
        arrives(data[:90])
        ui.wait_until(lambda: ui.skip_reason("watch_era5") == "Up to date.")
        assert [run["status"] for run in ui.runs()] == ["SUCCESS"] * 7
        assert ui.unsynced() == set()
        ui.interrupt()
    write_netcdf(site.data / "f.nc", data[90:])
    with serving(site) as ui:
        arrives(data)
        ui.wait_until(lambda: ui.skip_reason("watch_era5") == "Up to date.")
        time.sleep(12)
        assert len(ui.runs()) == 8
        site.configure(automation=QUICK, stats={"weighting": "none"})
        wait_until(lambda: site.open().stats.attrs["weighting"] == "none", 120, pause=0.5)


def test_a_crashed_retraining_is_tried_again_and_the_schedule_hashes_again(site):
    automation = {"watch": False, "poll_seconds": 2, "retrain": True, "rehash": "* * * * *"}
    launcher = ["sh", "-c", CRASHES_ONCE, "launcher"]
    training = LINEAR | {"steps": 2, "rollout": 1, "launcher": launcher}
    site.built(weather(), automation=automation, training=training)

    def outcomes(job):
        return [run["status"] for run in ui.runs() if run["jobName"] == job][::-1]

    with serving(site) as ui:
        ui.wait_until(lambda: "SUCCESS" in outcomes("train_era5"), 240)
        assert outcomes("train_era5") == ["FAILURE", "SUCCESS"]
        ui.wait_until(lambda: "already has this training data" in ui.skip_reason("retrain_era5"))
        ui.wait_until(lambda: "SUCCESS" in outcomes("build_era5"))
        read = ui.number_of("file_fingerprints", "source_bytes_read")
        assert read == (site.data / "all.nc").stat().st_size
