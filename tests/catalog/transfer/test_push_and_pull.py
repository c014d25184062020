"""`wx push` and `wx pull`, through folders, the web, and imitations of Google and Azure."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from archives import ROOT, Site, assert_holds

from wx_assets import Project
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.hashing import digest
from wx_catalog.storage.location import locate
from wx_catalog.transfer import copying
from wx_catalog.transfer.to_bucket import BucketDestination
from wx_catalog.upkeep.damage import find_damage
from wx_catalog.upkeep.tags import set_tag
from wx_training import WxError, open_dataset

pytestmark = pytest.mark.integration

SHARD_BYTES = 10 * 3 * 16 * 32 * 4


def push(catalog, to, **options):
    folder = DatasetFolder.at(catalog, "era5")
    return copying.push(folder, locate(to), copying.CopyOptions(**options))


def pull(origin, catalog, **options):
    folder = DatasetFolder.at(catalog, "era5")
    return copying.pull(locate(origin), folder, copying.CopyOptions(**options))[0]


def shards_in(folder):
    """The files that are as large as a full shard, each counted once."""
    files = {path.stat().st_ino: path for path in sorted(folder.rglob("*")) if path.is_file()}
    return [path for path in files.values() if 0 < path.stat().st_size - SHARD_BYTES < 1000]


def empty_site(root):
    site = Site(root)
    shutil.rmtree(root)
    root.mkdir()
    return site


@pytest.mark.parametrize("scheme", ["gs", "az", "folder"])
def test_there_and_back_with_each_shard_once(grown, cloud, tmp_path, scheme):
    there = str(cloud.bucket / "c") if scheme == "folder" else f"{scheme}://b/c"
    first = push(grown.catalog, there, version="old")
    assert open_dataset(there, "era5").version == grown.old.version
    second = push(grown.catalog, there)
    assert first["bytes_sent"] > 4 * SHARD_BYTES > 2 * second["bytes_sent"] > 0
    assert push(grown.catalog, there)["bytes_sent"] == 0
    assert not push(grown.catalog, there, version="old")["latest"]
    assert len(shards_in(cloud.bucket)) == 4
    np.testing.assert_array_equal(open_dataset(there, "era5").to_xarray(), grown.truth)

    here = tmp_path / "here"
    assert pull(there, here)["bytes_fetched"] > 4 * SHARD_BYTES
    assert pull(there, here, version="old")["bytes_fetched"] < 2 * SHARD_BYTES
    assert_holds(open_dataset(here, "era5"), grown.truth)
    assert_holds(open_dataset(here, "era5", "old"), grown.truth[:40])
    assert len(shards_in(here)) == 4
    assert not find_damage(DatasetFolder.at(here, "era5"))[0]


def test_a_pull_from_the_web_into_an_empty_folder_serves_every_command(grown, cloud, tmp_path):
    push(grown.catalog, "gs://b/c", version="old")
    assert grown.command_json("push", "gs://b/c")["era5"]["version"] == grown.new.version
    # As CloudFront does, it lists nothing, and denies what it lacks.
    served = cloud.bucket.parent
    cloud.refuses = lambda path: None if (served / path[1:].split("?")[0]).is_file() else 403
    site = empty_site(tmp_path / "empty")
    address = cloud.web.replace("//", "//me:SECRET@") + "/c?token=SECRET"
    done = site.command("pull", address)
    assert f"pulled version {grown.new.version}" in done.stdout, done.stderr
    old = site.command_json("pull", address, "era5", "--version", grown.old.version[:6])["era5"]
    assert old["tags"] == ["old"]
    assert not [path for path in site.root.rglob("*") if b"SECRET" in _bytes_of(path)]

    status = site.command_json("status")["era5"]
    assert status["up_to_date"] and not status["sources_checked"]
    assert "is whole" in site.command("status").stdout
    assert site.command_json("log") == grown.command_json("log")
    assert site.command_json("diff", "old") == grown.command_json("diff", "old")
    assert not site.command_json("verify")["era5"]["damaged"]
    assert site.command_json("export")["files"]
    assert site.command_json("tag", "old", "--delete")
    assert not site.command_json("gc")["era5"]["removed"]
    site.configure(encoding="lz4")
    assert "zarr_store" in site.command_json("status")["era5"]["stale"]


def _bytes_of(path):
    return path.read_bytes() if path.is_file() else b""


def test_zarr_tools_read_a_pushed_store_through_its_references(grown, cloud, tmp_path):
    push(grown.catalog, "gs://b/c")
    ds = open_dataset(f"{cloud.web}/c", "era5")
    options = {"fo": ds.store_path, "template_overrides": {"home": f"{cloud.web}/c/datasets/era5"}}
    options |= {"remote_protocol": "http", "remote_options": {"asynchronous": True}}
    plain = xr.open_zarr("reference://", storage_options=options, chunks=None)
    np.testing.assert_array_equal(plain["fields"], grown.truth)
    assert not list(cloud.bucket.rglob("data.zarr"))  # Zarr would read its absent shards as NaN.

    with pytest.raises(WxError, match="Make a catalog of it with `wx pull"):
        open_dataset(cloud.bucket / "c", "era5")
    pull(cloud.bucket / "c", tmp_path / "here")
    assert_holds(open_dataset(tmp_path / "here", "era5"), grown.truth)


@pytest.mark.parametrize("tag", ["float32", "lz4", "int16"])
def test_a_catalog_that_the_release_copied_can_be_pulled_and_pushed_onto(cloud, tmp_path, tag):
    released = ROOT / "tests/formats/1/catalog"
    shutil.copytree(released, cloud.bucket / "c", ignore=shutil.ignore_patterns("pool"))
    truth = open_dataset(released, "era5", tag).to_xarray()
    pull(f"{cloud.web}/c", tmp_path / "here", version=tag)
    pull(f"{cloud.web}/c", tmp_path / "here", run="old")
    xr.testing.assert_identical(open_dataset(tmp_path / "here", "era5", tag).to_xarray(), truth)
    run = "datasets/era5/runs/old"
    for path in (released / run).rglob("*"):
        if path.name != "pin.json":
            assert _bytes_of(path) == _bytes_of(tmp_path / "here" / path.relative_to(released))
    assert push(tmp_path / "here", "gs://b/c", version=tag)["bytes_sent"] == 0


@pytest.mark.parametrize("there", ["gs://b/c", "folder"])
def test_pushes_at_once_lose_nothing(grown, cloud, tmp_path, there):
    there = str(tmp_path / "there") if there == "folder" else there
    other = shutil.copytree(grown.catalog, tmp_path / "other")
    set_tag(DatasetFolder.at(other, "era5"), "new", None)
    with ThreadPoolExecutor() as threads:
        pushes = [threads.submit(push, other, there, version=tag) for tag in ("old", "new") * 2]
    assert all(each.result() for each in pushes)
    assert open_dataset(there, "era5").version == grown.new.version
    assert open_dataset(there, "era5", "new").version == grown.new.version
    np.testing.assert_array_equal(open_dataset(there, "era5", "old").to_xarray(), grown.truth[:40])


def test_a_slow_push_never_sets_the_latest_back(grown, cloud, monkeypatch):
    write = BucketDestination.write

    def overtaken(self, path, document):
        if path == "latest.json" and document["version"] == grown.old.version:
            push(grown.catalog, "gs://b/c")
        write(self, path, document)

    monkeypatch.setattr(BucketDestination, "write", overtaken)
    assert not push(grown.catalog, "gs://b/c", version="old")["latest"]
    assert open_dataset("gs://b/c", "era5").version == grown.new.version


def test_what_differs_is_replaced_only_by_force(grown, cloud, tmp_path):
    mine = Site(tmp_path / "mine")
    mine.built(grown.truth[:12])
    set_tag(mine.folder, "old", None)
    version = Project(mine.config).push("gs://b/c")["version"]
    with pytest.raises(WxError, match=f"its tag 'old' names version {version}.*--force"):
        push(grown.catalog, "gs://b/c", version="old")
    assert "stays the latest" in push(grown.catalog, "gs://b/c")["warnings"][0]
    assert push(grown.catalog, "gs://b/c", force=True)["latest"]
    push(grown.catalog, "gs://b/c", version="old", force=True)
    assert open_dataset("gs://b/c", "era5", "old").version == grown.old.version
    assert open_dataset("gs://b/c", "era5").version == grown.new.version

    push(grown.catalog, mine.catalog)  # An ordinary catalog, which goes on being built.
    assert_holds(mine.open(version=grown.new.version), grown.truth)
    assert_holds(mine.built(grown.truth[:14]), grown.truth[:14])


def test_damage_is_never_copied_and_can_be_mended(grown, cloud, tmp_path):
    push(grown.catalog, "gs://b/c")
    one, other, *_ = shards_in(cloud.bucket)
    one.write_bytes(other.read_bytes())  # Its own checksums hold.
    with pytest.raises(WxError, match="holds other values.*wx push --repair"):
        pull("gs://b/c", tmp_path / "here")
    assert not list(tmp_path.glob("here/datasets/era5/dataset/[!.]*"))
    assert push(grown.catalog, "gs://b/c", repair=True)["bytes_sent"] == one.stat().st_size
    pull("gs://b/c", tmp_path / "here")

    shard = shards_in(tmp_path / "here")[0]
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(WxError, match="fails its checksum. Run `wx verify --repair`"):
        push(tmp_path / "here", "gs://b/other")
    assert pull("gs://b/c", tmp_path / "here", repair=True)["bytes_fetched"] == one.stat().st_size
    assert_holds(open_dataset(tmp_path / "here", "era5"), grown.truth)


def _add_to_inventory(name, content_hash="0" * 32):
    def change(document):
        document["own"][name] = [1, content_hash]
        document["checksum"] = digest([document["own"], document["linked"]])

    return "event_index/*/inventory.json", change


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        _add_to_inventory("../../../../../outside"),
        _add_to_inventory("/outside"),
        _add_to_inventory("plain", "../../../../outside"),
        ("latest.json", lambda latest: latest.update(version="../../../outside")),
        ("latest.json", lambda latest: latest.update(record="../../../outside")),
        ("latest.json", lambda latest: latest.pop("scanned")),
        ("provenance/*", lambda record: record["artifacts"].update(file_fingerprints="../../x")),
    ],
)
def test_a_remote_catalog_cannot_lead_a_pull_outside(grown, cloud, tmp_path, pattern, change):
    push(grown.catalog, cloud.bucket / "c")
    (path,) = (cloud.bucket / "c/datasets/era5").glob(pattern)
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
    with pytest.raises(WxError, match="not from wx|never writes|not as wx writes"):
        pull(f"{cloud.web}/c", tmp_path / "a/b/here")
    assert not list(tmp_path.rglob("outside*"))


def test_old_secrets_and_foreign_code_stay_behind(grown, cloud, tmp_path):
    catalog = shutil.copytree(grown.catalog, tmp_path / "catalog")
    for path in catalog.glob("datasets/era5/provenance/*"):
        record = json.loads(path.read_text())
        record["settings"]["source"] = [{"path": f"{cloud.web}/a?token=SECRET", "reader": "a:b"}]
        path.write_text(json.dumps(record))
    push(catalog, "gs://b/c")
    assert not [path for path in cloud.bucket.rglob("*") if b"SECRET" in _bytes_of(path)]
    site = empty_site(tmp_path / "empty")
    assert "were not taken over" in site.command("pull", "gs://b/c").stderr
    assert "a:b" not in site.config.read_text()
    assert site.command_json("status")["era5"]["up_to_date"]


def test_mistakes_are_explained(grown, cloud):
    for arguments, message in [
        (["push", cloud.web], "a web server is only read"),
        (["push", "az://b/c?sig=SECRET"], "az://b/c: a bucket's address takes no token"),
        (["push", "catalog"], "own catalog"),
        (["push", "s3:/b"], "starts with s3://"),
        (["push", "gs://b/c", "--run", "none"], "has no run 'none'"),
        (["pull", "gs://b/nothing"], "holds no built dataset"),
    ]:
        assert message in grown.command(*arguments).stderr
