"""A read gives the bytes that were asked for, from one state of a file, and holds nothing up."""

import gzip
import re
import shutil
import threading
import time
from email.utils import formatdate

import pytest
from archives import assert_holds, run_python, weather, write_netcdf
from writers import write_zarr

from wx_assets.pipeline import build
from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_catalog.storage.location import locate

pytestmark = pytest.mark.integration

CONTENT = bytes(range(256))


def _sending(web, choose):
    """Answer each request for a range with the first and last byte that `choose` makes of it."""

    def answer(request):
        asked = re.findall(r"\d+", request.headers.get("Range", "0-255"))
        first, last = choose(*map(int, asked))
        part = CONTENT[first : last + 1]
        return 206, part, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/256"}

    web.answers = answer
    return locate(f"{web.address}/a")


def test_a_wider_or_shorter_range_is_made_good(web):
    for choose in (lambda first, last: (0, last + 9), lambda first, _: (first, first + 6)):
        assert _sending(web, choose).read_range(10, 40) == CONTENT[10:40]
        assert _sending(web, choose).read_range(250, 300) == CONTENT[250:]


def test_another_range_is_refused(web):
    file = _sending(web, lambda first, last: (first + 1, last + 1))
    with pytest.raises(OSError, match="another range"):
        file.read_range(10, 40)
    with pytest.raises(OSError, match="only a part"):
        file.read_bytes()


def test_ranges_of_an_encoded_file_are_of_the_bytes_that_its_size_counts(web):
    packed = gzip.compress(CONTENT)
    web.answers = lambda request: request.ranged(packed, {"Content-Encoding": "gzip"})
    file = locate(f"{web.address}/a")
    assert file.open(file.status()).read() == packed
    assert file.read_bytes() == CONTENT


def test_only_a_stamp_that_shows_every_change_is_trusted(web, monkeypatch):
    (web.folder / "a").write_bytes(CONTENT)
    file = locate(f"{web.address}/a")

    def stamp(**headers):
        web.stamps = lambda _: {name.replace("_", "-"): value for name, value in headers.items()}
        return file.status().stamp

    old, older = formatdate(2e8, usegmt=True), formatdate(1e8, usegmt=True)
    assert (stamp(ETag='"a"'), stamp(Last_Modified=old)) == ('"a"', old)
    assert stamp(ETag='W/"a"') == stamp(Last_Modified="yesterday") == ""
    assert stamp(ETag='W/"a"', Last_Modified=old) != stamp(ETag='W/"a"', Last_Modified=older)

    # By the server's own clock, the file was written in this very second.
    monkeypatch.setattr(web.RequestHandlerClass.func, "date_time_string", lambda *_: old)
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    assert stamp(Last_Modified=old) == stamp(Last_Modified=old, ETag='"bebc200-100"') == ""
    assert waits == [1, 1]


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize("is_zarr", [False, True])
def test_a_file_without_a_stamp_is_replaced_during_a_build(
    site, web, monkeypatch, is_zarr, is_kept
):
    """The build has the bytes that it hashed, or else starts over."""

    def write(truth):
        if is_zarr:
            encoding = {name: {"compressors": None} for name in "abc"}
            write_zarr(web.folder / "a", truth, encoding=encoding, mode="w")
        else:
            write_netcdf(web.folder / "a", truth, format="NETCDF3_64BIT")

    monkeypatch.setattr(build, "_PAUSES", (0,))
    web.stamps = lambda _: {}
    write(old := weather())
    stages = build_in_stages(
        BuildRequest(site.configure(source=f"{web.address}/a").project, "era5")
    )
    next(stages)
    write(old + 1)
    if not is_kept:
        shutil.rmtree(site.home / ".tmp-downloads")
    assert ("file_fingerprints" in dict(stages)) != is_kept
    assert_holds(site.open(), old if is_kept else old + 1)
    write(old + 2)
    assert_holds(site.built(), old + 2)


def test_a_stalled_read_lets_python_exit(web):
    over = threading.Event()
    web.answers = lambda _: over.wait(100) and None
    code = """
import sys, threading, time
from wx_catalog.storage.location import locate
file = locate(sys.argv[1])
read = lambda: file.run_reads(lambda _: file.read_bytes(), [0])
threading.Thread(target=read, daemon=True).start()
time.sleep(0.3)
"""
    began = time.monotonic()
    run_python(code, f"{web.address}/a")
    over.set()
    assert time.monotonic() - began < 50
