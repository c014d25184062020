"""A web server for each test, and requests that are tried again without a wait."""

import pytest
from remotes import web_server

from wx_catalog.storage import url


@pytest.fixture(autouse=True)
def _fresh_clients(monkeypatch):
    monkeypatch.setattr(url, "_PAUSES", (0.001,) * 4)
    url._client.cache_clear()


@pytest.fixture
def web(tmp_path):
    (folder := tmp_path / "served").mkdir()
    with web_server(folder) as server:
        server.folder = folder
        yield server
