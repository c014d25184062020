"""Push, pull and the cache end with the same bytes, whatever fails or is killed on the way."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from archives import ROOT, assert_holds
from remotes import KEY, SECRET, failing_proxy, s3_server
from test_push_and_pull import pull, push
from test_remote_stream import batches

from wx_catalog.storage import url
from wx_training import WxError, open_dataset

pytestmark = pytest.mark.integration


def artifacts_in(catalog):
    """The bytes of each file of the artifacts, by its path."""
    paths = [path for path in catalog.glob("datasets/*/*/????????????????/**/*") if path.is_file()]
    return {path.relative_to(catalog): path.read_bytes() for path in paths}


def assert_is_copy(catalog, grown):
    copied = artifacts_in(catalog)
    assert len(copied) > 30
    assert copied.items() <= artifacts_in(grown.catalog).items()
    assert_holds(open_dataset(catalog, "era5"), grown.truth)


def assert_reads_through_faults(address, grown, folder):
    pull(address, folder / "pulled")
    assert_is_copy(folder / "pulled", grown)
    for cache in (None, folder / "cache"):
        ds = open_dataset(address, "era5", cache=cache)
        np.testing.assert_equal(batches(ds), batches(grown.new))


@pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS, for a real S3 server")
def test_s3_with_failing_replies(grown, cloud, tmp_path, monkeypatch):
    with s3_server(tmp_path) as (port, _), failing_proxy(port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.address)
        with pytest.raises(WxError, match="cannot be written .access is denied"):
            push(grown.catalog, "s3://public/c")
        url._client.cache_clear()
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        push(grown.catalog, "s3://private/c")
        assert push(grown.catalog, "s3://private/c")["bytes_sent"] == 0
        assert_reads_through_faults("s3://private/c", grown, tmp_path)
        assert proxy.dropped > 10


def test_the_web_with_failing_replies(grown, cloud, tmp_path):
    push(grown.catalog, "gs://b/c")
    with failing_proxy(cloud.server_port) as proxy:
        assert_reads_through_faults(f"{proxy.address}/b/c", grown, tmp_path)
    assert proxy.dropped > 5


def test_kills_at_random_moments(grown, cloud, tmp_path):
    script = ROOT / "tests/support/killed_copies.py"
    places = [grown.catalog, "gs://b/c", tmp_path / "pulled", tmp_path / "cache"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, script, *places]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=240)
    assert done.returncode == 0, done.stderr
    assert all(int(kills) >= 2 for kills in done.stdout.split()), done.stdout
    assert_is_copy(tmp_path / "pulled", grown)
    assert not [*tmp_path.glob("pulled/**/.tmp-*"), *tmp_path.glob("cache/**/.part-*")]
