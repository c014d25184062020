"""Compiled functions do not depend on Numba's cache."""

import resource

import numba
import pytest

from wx_catalog.runtime.compiled import compiled


def _add_one(number):
    return number + 1


@pytest.mark.parametrize("room", [0, 2000])  # For nothing, and for the cache's index alone.
def test_compiling_goes_on_with_a_full_disk(tmp_path, monkeypatch, room):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    add_one = compiled()(_add_one)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        result = add_one(1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == 2
    assert not list(tmp_path.rglob("*.nbc"))
    assert not any(b".nbc" in index.read_bytes() for index in tmp_path.rglob("*.nbi"))

    assert compiled()(_add_one)(2) == 3
    assert list(tmp_path.rglob("*.nbc"))
