"""Shared file systems, as made-up tables of mounts describe them."""

import socket
from pathlib import Path

import pytest

from wx_assets.defs.instance import dagster_home, history_notes, open_instance
from wx_catalog.storage import mounts
from wx_catalog.storage.locks import lock_warnings
from wx_training.stream.reading import access


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """Call it with the end of a line of the table, to put `tmp_path` on such a mount."""

    def put_on(description, device="0:50"):
        root = "1 0 8:1 / / rw - ext4 /dev/sda rw"
        own = f"2 1 {device} / {tmp_path.resolve()} rw,noatime shared:1 - {description}"
        (tmp_path / "mountinfo").write_text(f"{root}\nno mount\n{own}\n")
        monkeypatch.setattr(mounts, "_MOUNTS", tmp_path / "mountinfo")

    return put_on


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ("lustre host@o2ib:/work rw,lazystatfs", "lustre mount without flock"),
        ("beegfs beegfs_nodev rw,cfgFile=/absent", "tuneUseGlobalFileLocks"),
        ("gpfs work rw", "gpfs mount whose"),
        ("nfs host:/work rw,nolock,addr=two words", "with nolock"),
        ("smb3 //host/work rw,nobrl", "with nobrl"),
        ("gfs2 /dev/sdb rw,localflocks", "with localflocks"),
        ("fuse.gcsfuse bucket rw", "of a bucket"),
        ("fuse mountpoint-s3 rw", "of a bucket"),
        ("fuse.daos  rw", "fuse.daos mount whose"),
        ("nfs4 host:/work rw,local_lock=posix", None),
        ("cifs //host/work rw", None),
        ("ceph host:/ rw", None),
        ("fuse.ceph-fuse ceph-fuse rw", None),
        ("wekafs work rw,writecache", None),
        ("fuse.fuse-overlayfs fuse-overlayfs rw", None),
    ],
)
def test_locks_that_stay_on_one_node_are_told_by_the_mount(tmp_path, mount, description, words):
    mount(description)
    assert [words in each for each in lock_warnings(tmp_path)] == ([True] if words else [])


@pytest.mark.parametrize(("value", "warnings"), [("false", 1), ("true", 0), ("1", 0)])
def test_beegfs_is_judged_by_its_clients_settings(tmp_path, mount, value, warnings):
    settings = tmp_path / "client.conf"
    settings.write_text(f"tuneUseGlobalFileLocks   = {value}\n# tuneUseGlobalFileLocks = true\n")
    mount(f"beegfs beegfs_nodev rw,cfgFile={settings}")
    assert len(lock_warnings(tmp_path)) == warnings


def test_a_local_disk_is_told_by_its_type(tmp_path, mount):
    for file_system in ("btrfs", "zfs", "overlay"):
        mount(f"{file_system} pool rw")
        assert access._is_on_linux_disk(tmp_path)
    for file_system in ("lustre", "gpfs", "ocfs2", "unheard_of"):
        mount(f"{file_system} work rw", device="1273:181606")
        assert not access._is_on_linux_disk(tmp_path)


def test_a_later_mount_hides_those_below_it(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "_MOUNTS", tmp_path / "mountinfo")
    assert mounts.mount_under(tmp_path) is None
    (tmp_path / "mountinfo").write_text(
        "2 1 0:2 / /made/up rw - xfs a rw\n"
        "1 0 0:1 / / rw - ext4 b rw\n3 1 0:3 / /made rw - nfs c rw"
    )
    assert mounts.mount_under(Path("/made/up/catalog")).file_system == "nfs"


def test_hosts_never_share_a_history_and_the_first_keeps_the_old_one(tmp_path, mount, monkeypatch):
    def records_seen_on(host):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        with open_instance(tmp_path) as instance:
            return len(instance.get_dynamic_partitions("a"))

    mount("ext4 /dev/sdb rw")
    with open_instance(tmp_path) as instance:
        instance.add_dynamic_partitions("a", ["from before"])
    assert records_seen_on("one container") == records_seen_on("another") == 1

    mount("lustre host@o2ib:/work rw,flock")
    assert (records_seen_on("login"), history_notes(tmp_path)) == (1, [])
    assert records_seen_on("node7") == 0
    assert dagster_home(tmp_path) == tmp_path / "dagster/hosts/node7"
    assert "telemetry" in (dagster_home(tmp_path) / "dagster.yaml").read_text()
    assert "history of the host 'login'" in history_notes(tmp_path)[0]
    (tmp_path / "dagster/host").unlink()
    assert records_seen_on("node7") == 1
