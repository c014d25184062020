"""Compressed files, tars and zipped Zarr stores give what the plain files give, or are refused."""

import bz2
import gzip
import io
import lzma
import shutil
import tarfile
import zipfile

import pytest
from archives import Site, assert_holds, weather, write_netcdf
from writers import write_zarr

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.file import File
from wx_assets.sources.formats import compressed
from wx_assets.sources.model import limits
from wx_assets.sources.model.found import FoundFile
from wx_catalog.storage.location import locate
from wx_training import WxError


def netcdf(folder, data):
    write_netcdf(folder / "plain.nc", data)
    return (folder / "plain.nc").read_bytes()


def tar_of(*members, kind=tarfile.REGTYPE):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size, member.type = len(data), kind
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def in_two_streams(compress):
    return lambda data: compress(data[:999]) + compress(data[999:]) + bytes(8)


def test_all_packings_give_the_plain_version_in_one_pass(site, tmp_path, short_shards, monkeypatch):
    packings = [
        *map(in_two_streams, (gzip.compress, bz2.compress, lzma.compress)),
        lambda data: tar_of(("./README", b"Hi"), ("./._f.nc", b"?"), ("./f.nc", data)),
        lambda data: bz2.compress(tar_of(("d/f.nc.gz", gzip.compress(data)))),
    ]
    truth = weather(channels="abcde")
    for number, pack in enumerate(packings):
        (site.data / f"{number}.nc").write_bytes(pack(netcdf(tmp_path, truth[:, [number]])))
    passes = []
    decompress = compressed._decompress
    monkeypatch.setattr(
        compressed, "_decompress", lambda *given: passes.append(given) or decompress(*given)
    )
    ds = site.built()
    assert_holds(ds, truth)
    assert len(passes) == 5
    assert ds.version == Site(tmp_path / "plain").built(truth).version


def test_what_is_damaged_or_unclear_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_UNPACKED_BYTES", 1 << 20)
    data = netcdf(tmp_path, weather(steps=2))
    two = tar_of(("a.nc", data), ("b.nc", data))
    second = two.index(b"b.nc")
    faults = [
        ("cut short", two[:second]),
        ("damaged tar", two[:second] + b"?" + two[second + 1 :]),
        ("several in one", two + two),
        ("'a.nc': is there twice", tar_of(("a.nc", data), ("./a.nc", data))),
        ("is a link", tar_of(("a.nc", b""), kind=tarfile.SYMTYPE)),
        ("holds a Zarr store", tar_of(("s/zarr.json", b"{}"))),
        ("over the limit of 300 times", bz2.compress(bytes(2 << 20))),
        ("packed more than", gzip.compress(gzip.compress(gzip.compress(gzip.compress(data))))),
    ]
    for compress in (gzip.compress, bz2.compress, lzma.compress):
        whole = compress(data)
        faults += [
            ("cut short", whole[:-3]),
            ("other bytes after", whole + b"?" + whole[1:]),
            ("cannot be read", whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:]),
        ]
    for number, (message, content) in enumerate(faults):
        path = tmp_path / str(number)
        path.write_bytes(content)
        file = FoundFile("f", ReadOptions(), File(locate(path), locate(path).status()))
        with pytest.raises(WxError, match=message), file.opened() as source:
            source.describe()


@pytest.mark.parametrize(("version", "top"), [(2, "."), (3, "s.zarr")])
def test_a_zipped_zarr_is_read_again_only_where_it_changed(site, tmp_path, version, top):
    def build(data):
        write_zarr(tmp_path / "s.zarr", data, zarr_format=version, mode="w")
        folder = tmp_path / "s.zarr" if top == "." else tmp_path
        shutil.make_archive(site.data / "s", "zip", folder, top)
        hashed = site.build()["file_fingerprints"].source_bytes_read
        assert_holds(site.open(), data)
        return hashed

    truth = weather()
    at_first = build(truth)
    truth[3, 1] += 1
    assert 0 < build(truth) < at_first / 2


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_last_of_a_zip_stores_repeated_members_counts(site, tmp_path):
    truth = weather(channels="a")
    sharded = {"a": {"chunks": (5, 5, 8), "shards": (20, 5, 8)}}
    with zipfile.ZipFile(site.data / "s.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for data in (truth + 1, truth):
            write_zarr(tmp_path / "s", data, mode="w", encoding=sharded)
            for path in (tmp_path / "s").rglob("*"):
                archive.write(path, path.relative_to(tmp_path / "s"))
    assert_holds(site.built(), truth)
