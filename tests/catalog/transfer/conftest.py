"""A server that is Google, Azure and the web at once, and a catalog with two versions."""

import pytest
from archives import Site, weather, write_netcdf
from buckets import Buckets, azure_connection
from remotes import web_server

from wx_catalog.frames import shards
from wx_catalog.storage import url
from wx_catalog.upkeep.tags import set_tag


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    """Its bucket `b` is the folder `cloud.bucket`, which it also serves at `cloud.web`."""
    (bucket := tmp_path / "cloud" / "b").mkdir(parents=True)
    monkeypatch.setattr(url, "_PAUSES", (0.001,) * 4)
    url._client.cache_clear()
    with web_server(bucket.parent, Buckets) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.address)
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azure_connection(server))
        server.bucket = bucket
        server.web = f"{server.address}/b"
        yield server
    url._client.cache_clear()


@pytest.fixture(scope="session")
def grown(tmp_path_factory):
    """A site whose tag `old` has 40 steps and whose latest has 45, in shards of 10. Read only."""
    site = Site(tmp_path_factory.mktemp("grown"))
    site.truth = weather(steps=45, shape=(16, 32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "MAX_STEPS", 10)
        site.old = site.built(site.truth[:40])
        set_tag(site.folder, "old", None)
        write_netcdf(site.data / "more.nc", site.truth[40:])
        site.new = site.built()
    return site
