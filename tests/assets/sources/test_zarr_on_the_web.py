"""No part of an unconsolidated Zarr store is skipped because a web server does not find it."""

import pytest
import xarray as xr
from archives import weather
from remotes import web_server
from writers import write_zarr

from wx_assets.sources.stores.zarr_access import list_arrays
from wx_catalog.storage.location import locate
from wx_training import WxError

pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.mark.parametrize("version", [2, 3])
def test_what_is_listed_must_be_there(tmp_path, version):
    store = tmp_path / "s.zarr"
    options = {"consolidated": False, "zarr_format": version}
    write_zarr(store, weather(steps=2, channels="a"), **options)
    write_zarr(store, weather(steps=2, channels="b"), group="g", mode="a", **options)
    (store / "docs").mkdir()
    (store / "docs" / "README").write_text("Hi")
    metadata = ".zarray" if version == 2 else "zarr.json"
    faults = [
        ("a", lambda path: path.startswith("/s.zarr/a/")),
        ("a", lambda path: path == f"/s.zarr/a/{metadata}"),
        ("g", lambda path: path.startswith("/s.zarr/g/")),
        ("g", lambda path: path == "/s.zarr/g/"),
        ("g/b", lambda path: path.startswith("/s.zarr/g/b/")),
    ]
    with web_server(tmp_path) as server:
        location = locate(f"{server.address}/s.zarr")
        assert {"a", "g/b"} <= list_arrays(location).arrays.keys()
        for folder, is_lost in faults:
            server.refuses = lambda path, is_lost=is_lost: 404 if is_lost(path) else None
            with pytest.raises(WxError, match=rf"lists the folder .*s\.zarr/{folder}, .*not find"):
                list_arrays(location)


@pytest.mark.parametrize("version", [2, 3])
def test_a_consolidated_store_needs_no_index_pages(tmp_path, version):
    store = tmp_path / "s.zarr"
    write_zarr(store, weather(steps=2, channels="a"), zarr_format=version)
    write_zarr(store, xr.Dataset(), group="empty", mode="a", zarr_format=version)
    with web_server(tmp_path) as server:
        server.refuses = lambda path: 404 if path.endswith("/") else None
        assert "a" in list_arrays(locate(f"{server.address}/s.zarr")).arrays
