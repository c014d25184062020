"""Zips: members are verified, unpacked once, and leave nothing behind."""

import time
import zipfile
from collections import Counter
from types import SimpleNamespace

import pytest
from archives import assert_holds, weather
from writers import write_zip

from wx_assets.sources.formats import unpacked
from wx_training import WxError

pytestmark = pytest.mark.usefixtures("short_shards")

METHODS = pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])


@pytest.fixture(autouse=True)
def temporary_files(monkeypatch, tmp_path_factory):
    """The files that members are unpacked into, with none left from another test."""
    files = []
    folder = tmp_path_factory.mktemp("unpacked")
    create = unpacked.tempfile.TemporaryFile

    def record(**options):
        files.append(create(**options))
        assert not list(folder.iterdir())
        return files[-1]

    stand_in = SimpleNamespace(TemporaryFile=record, gettempdir=lambda: str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(unpacked, "tempfile", stand_in)
    monkeypatch.setattr(unpacked, "_shared", unpacked._SharedContainers())
    return files


def _three_zips(site):
    truth = weather(steps=30)
    for number in range(3):
        write_zip(site.data / f"{number}.zip", {"f.nc": truth[10 * number :][:10]})
    site.configure(executor={"workers": 1})
    return truth


def _set_free_space(monkeypatch, free):
    stand_in = SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=free))
    monkeypatch.setattr(unpacked, "shutil", stand_in)


@METHODS
def test_a_large_member_is_read_at_any_place_and_verified(site, method):
    truth = weather(steps=12, shape=(91, 180))
    path = site.data / "f.zip"
    write_zip(path, {"README.txt": b"Hi", "__MACOSX/._a": b"", "a": truth}, method)
    assert_holds(site.built(), truth)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(WxError, match=r"f\.zip: its member 'a': cannot be read"):
        site.build()


@METHODS
def test_all_shards_share_one_pass_over_each_member(site, method, monkeypatch, temporary_files):
    truth = weather(channels="abcdefghijkl")
    members = {f"{name}.nc": truth.sel(channel=[name]) for name in "abcdefghijkl"}
    write_zip(site.data / "f.zip", members, method)
    passes = Counter()
    open_member = zipfile.ZipFile.open

    def count(archive, member, *arguments, **options):
        if getattr(member, "filename", None) in members:
            passes[member.filename] += 1
        return open_member(archive, member, *arguments, **options)

    monkeypatch.setattr(zipfile.ZipFile, "open", count)
    assert_holds(site.built(), truth)
    assert passes == dict.fromkeys(members, 1)
    assert len(temporary_files) == (1 if method == zipfile.ZIP_DEFLATED else 0)


def test_the_copies_are_removed_after_the_last_read(site, monkeypatch, temporary_files):
    monkeypatch.setattr(unpacked, "_IDLE_SECONDS", 0.05)
    truth = _three_zips(site)
    assert_holds(site.built(), truth)
    deadline = time.monotonic() + 30
    while not all(file.closed for file in temporary_files):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("limit", ["count", "space"])
def test_older_copies_give_way(site, monkeypatch, temporary_files, limit):
    truth = _three_zips(site)
    if limit == "count":
        monkeypatch.setattr(unpacked, "_MAX_FILES", 1)
    else:
        with zipfile.ZipFile(site.data / "0.zip") as archive:
            _set_free_space(monkeypatch, 2 * archive.getinfo("f.nc").file_size)
    assert_holds(site.built(), truth)
    assert sum(not file.closed for file in temporary_files) == 1


def test_a_lack_of_room_names_the_folder_and_the_cure(site, monkeypatch):
    write_zip(site.data / "f.zip", {"f.nc": weather()})
    _set_free_space(monkeypatch, 100)
    with pytest.raises(WxError, match=r"its member 'f\.nc': needs .* kB in .*unpacked.*TMPDIR"):
        site.build()
