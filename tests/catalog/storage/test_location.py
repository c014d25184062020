"""Every kind of `Location` behaves alike."""

import pickle

import pytest
from remotes import web_server

from wx_catalog.errors import WxError
from wx_catalog.hashing import file_hash
from wx_catalog.storage import url
from wx_catalog.storage.location import content_hash, locate

CONTENT = bytes(range(256))
REMOTE = [pytest.param(kind, marks=pytest.mark.integration) for kind in ("web", "plain web", "gs")]


@pytest.fixture
def local_file(tmp_path):
    (tmp_path / "bucket" / "more").mkdir(parents=True)
    (tmp_path / "bucket" / "more" / "other").touch()
    path = tmp_path / "bucket" / "a é.bin"
    path.write_bytes(CONTENT)
    return path


@pytest.fixture(params=["local", *REMOTE])
def folder(request, tmp_path, local_file, monkeypatch):
    if request.param == "local":
        yield locate("bucket", root=tmp_path)
        return
    with web_server(tmp_path) as server:
        server.plain = request.param == "plain web"
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.address)
        url._client.cache_clear()
        address = "gs://bucket" if request.param == "gs" else f"{server.address}/bucket"
        yield locate(address, anonymous=True)
    url._client.cache_clear()


def test_names_and_listings(folder, local_file):
    file = folder / local_file.name
    assert (file.name, file.parent) == (local_file.name, folder)
    assert pickle.loads(pickle.dumps(file)) == file
    assert sorted(folder.entries()) == [local_file.name, "more/"]
    assert file.is_file()
    assert not (folder / "more").is_file()
    assert (folder / "absent").status() is None


def test_every_way_of_reading(folder, local_file):
    file = folder / local_file.name
    assert file.read_bytes() == CONTENT
    parts = file.run_reads(lambda start: file.read_range(start, start + 3), [9, 0])
    assert parts == [CONTENT[9:12], CONTENT[:3]]
    assert content_hash(file, file.status(), lambda _: None) == file_hash(local_file)

    body, tail = memoryview(bytearray(6)), memoryview(bytearray(4))
    with file.open_positioned() as reader:
        assert reader.size() == len(CONTENT)
        assert reader.read_into([body, tail], 20) == 10
        assert bytes(body) + bytes(tail) == CONTENT[20:30]
        assert reader.read_into([body, tail], len(CONTENT) - 7) == 7
    with pytest.raises(FileNotFoundError), (folder / "absent").open_positioned() as reader:
        reader.read_into([body], 0)


def test_a_url_shows_no_secret():
    address = "https://me:secret@127.0.0.1/a%20b.nc?token=secret"
    location = locate(address)
    assert (str(location), location.address) == ("https://127.0.0.1/a b.nc", address)
    assert location.local_path is None


def test_an_unknown_scheme_is_refused():
    with pytest.raises(WxError, match="wx reads s3://, gs://, az:// and https://"):
        locate("ftp://127.0.0.1/a.nc")
