"""Packed files as producers send them: of GRIB, in large numbers, and on a web server."""

import bz2
import gzip
import shutil
import tarfile

import pytest
from archives import Site, assert_holds, weather, write_netcdf
from remotes import web_server
from writers import write_grib, write_zarr

from wx_assets.pipeline.execution import workers
from wx_assets.pipeline.inventory import descriptions
from wx_assets.pipeline.store import pending_shards
from wx_assets.sources.formats import compressed, unpacked


def test_packed_grib_gives_the_plain_version(site, tmp_path):
    truth = weather(steps=8, channels=["msl", "t2m"])
    plain = Site(tmp_path / "plain")
    paths = [plain.data / f"{number}.grib2" for number in range(4)]
    for number, path in enumerate(paths):
        write_grib(path, truth[2 * number :][:2])
    (site.data / "0.grib2.gz").write_bytes(gzip.compress(paths[0].read_bytes()))
    (site.data / "1.grib2.bz2").write_bytes(bz2.compress(paths[1].read_bytes()))
    with tarfile.open(site.data / "rest.tar", "w") as archive:
        for path in paths[2:]:
            archive.add(path, path.name)
    ds = site.built()
    assert_holds(ds, truth)
    assert ds.version == plain.built().version


def test_many_files_are_unpacked_once_into_few(site, tmp_path, monkeypatch, short_shards):
    monkeypatch.setattr(unpacked, "_shared", unpacked._SharedContainers())
    monkeypatch.setattr(unpacked, "_MAX_FILES", 2)
    monkeypatch.setattr(descriptions, "_FILES_WORTH_PROCESSES", 5)
    monkeypatch.setattr(pending_shards, "BYTES_WORTH_PROCESSES", 0)
    truth = weather(steps=12, channels=["t2m"])
    for step in range(12):
        write_grib(tmp_path / "plain", truth[[step]])
        (site.data / f"{step}.bz2").write_bytes(bz2.compress((tmp_path / "plain").read_bytes()))
    passes = []
    decompress = compressed._decompress
    monkeypatch.setattr(
        compressed, "_decompress", lambda *given: passes.append(given) or decompress(*given)
    )
    monkeypatch.delattr(workers, "on_processes")
    assert_holds(site.built(executor={"workers": 4}), truth)
    assert len(passes) == 12
    assert len(unpacked._shared._files) == 2


def test_init_and_build_find_a_zipped_zarr_in_a_folder(site, tmp_path):
    truth = weather(steps=60, freq="1D")
    write_zarr(tmp_path / "plain.zarr", truth)
    shutil.make_archive(site.data / "era5.zarr", "zip", tmp_path / "plain.zarr")
    site.config.unlink()
    done = site.command("init", "data", "--name", "era5")
    assert done.returncode == 0, done.stderr
    assert_holds(site.built(), truth)


@pytest.mark.integration
@pytest.mark.parametrize("server_kind", ["ranges", "plain", "Content-Encoding"])
def test_a_gzipped_netcdf_on_a_web_server(site, tmp_path, server_kind):
    truth = weather()
    write_netcdf(tmp_path / "f.nc", truth)
    (site.data / "f.nc.gz").write_bytes(gzip.compress((tmp_path / "f.nc").read_bytes()))
    with web_server(site.data) as server:
        server.plain = server_kind == "plain"
        if server_kind == "Content-Encoding":  # As Apache's `AddEncoding` marks such a file.
            server.stamps = lambda _: {"ETag": '"1"', "Content-Encoding": "gzip"}
        assert_holds(site.built(source=f"{server.address}/"), truth)
