"""The same deployment with its history in a real PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg2
import pytest
from archives import write_netcdf
from processes import free_port, started, wait_until
from server import QUICK, serving

pytestmark = pytest.mark.integration


@pytest.fixture
def database():
    places = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not places[0]:
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(places[0]).parent, free_port()
    as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if as_user:
            shutil.chown(folder, "nobody")
        options = {"cwd": folder, **as_user}
        subprocess.run(
            [programs / "initdb", "-N", "-E", "UTF8", "-U", "wx", "-D", "db"], check=True, **options
        )
        with started(
            [programs / "postgres", "-D", "db", "-F", "-h", "127.0.0.1", "-p", port, "-k", folder],
            **options,
        ) as server:
            ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_until(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql+psycopg2://wx@127.0.0.1:{port}/postgres"
            server.send_signal(2)
            server.wait(60)


def test_history_and_the_sensor_work_on_postgresql(site, truth, database, monkeypatch):
    monkeypatch.setenv("WX_DATABASE", database)
    (home := site.catalog / "dagster").mkdir(parents=True)
    (home / "dagster.yaml").write_text(
        "telemetry: {enabled: false}\nstorage:\n  postgres:\n    postgres_url: {env: WX_DATABASE}\n"
    )
    first = site.configure(automation=QUICK).command_json("build")["era5"]["version"]
    with serving(site) as ui:
        assert ui.versions()["dataset"] == first
        write_netcdf(site.data / "0.nc", truth[:20] + 0.5)
        wait_until(lambda: site.folder.latest()["version"] != first, 120)
        ui.wait_until(lambda: ui.versions()["dataset"] == site.open().version, 20)
        ui.interrupt()
    with psycopg2.connect(database.replace("+psycopg2", "")).cursor() as cursor:
        cursor.execute("select count(*) from runs")
        assert cursor.fetchone() == (2,)
    assert not [*home.rglob("*.db")]
