"""The parts behind remote sources, each against a simple model."""

import io
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from archives import weather
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import grib_message

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.grib import Grib
from wx_assets.sources.remote.downloads import LASTING, RECENT, Downloads
from wx_assets.sources.remote.remote_object import RemoteObject
from wx_assets.sources.remote.spans import PlainLayout, as_requests, merged, total_bytes
from wx_assets.sources.stores.blocks import contents_digest
from wx_catalog.storage.status import FileStatus

CONTENT = np.random.default_rng(0).bytes(50_000)
SPANS = st.lists(st.tuples(st.integers(0, 50_100), st.integers(0, 50_100)), max_size=6)


class InMemory:
    """As much of a `Location` as a `RemoteObject` needs. It notes the spans that are read."""

    def __init__(self, content):
        self.content = content
        self.asked = []

    def status(self):
        return FileStatus(len(self.content), "tag")

    def read_range(self, start, end):
        self.asked.append((start, end))
        return self.content[start:end]

    def opened(self, downloads=None):
        return RemoteObject(self, self.status(), downloads).opened()


@settings(max_examples=40)
@given(st.lists(st.tuples(SPANS, SPANS, st.booleans()), max_size=4))
def test_any_reads_give_the_files_bytes_whatever_is_removed(visits):
    remote = InMemory(CONTENT)
    with TemporaryDirectory() as folder:
        downloads = Downloads(Path(folder), 1 << 30)
        for prefetched, reads, removes in visits:
            with remote.opened(downloads) as file:
                file.prefetch(prefetched)
                for path in downloads.folder.glob("??/*-*-*") if removes else ():
                    path.unlink()
                for start, end in map(sorted, reads):
                    file.seek(start)
                    assert file.read(end - start) == CONTENT[start:end]
        assert downloads.take_count() == total_bytes(remote.asked)
    if not any(removes for *_, removes in visits):
        assert total_bytes(remote.asked) <= 1.05 * total_bytes(merged(remote.asked))


@given(st.lists(st.tuples(st.integers(0, 3 << 20), st.integers(0, 3 << 20))))
def test_requests_cover_the_spans_and_little_more(spans):
    wanted = merged(spans)
    requests = as_requests(wanted)
    assert merged(requests + wanted) == merged(requests)
    assert total_bytes(requests) <= 1.05 * total_bytes(wanted)


@given(st.data())
def test_the_spans_of_a_plain_array_hold_its_values(data):
    shape = data.draw(st.lists(st.integers(1, 4), max_size=4))
    positions = np.arange(2 * np.prod(shape, dtype=int)).reshape(*shape[:1], -1)
    width = positions.shape[-1] // 2
    positions = positions[..., :width].reshape(shape)  # As records, with a gap after each.
    strides = [
        4 * width * 2,
        *(4 * np.prod(shape[k + 1 :], dtype=int) for k in range(1, len(shape))),
    ]
    index = tuple(
        slice(
            data.draw(st.integers(0, n - 1)),
            data.draw(st.integers(1, n)),
            data.draw(st.integers(1, 2)),
        )
        for n in shape
    )
    spans, outer = PlainLayout(0, shape, strides[: len(shape)], 4).spans(index)
    wanted = 4 * positions[index]
    if not wanted.size:
        assert spans == []
        return
    parts = wanted.reshape(np.prod(wanted.shape[:outer], dtype=int), -1)
    assert spans == [(part.min(), part.max() + 4) for part in parts]


def test_the_oldest_values_go_first_and_headers_stay(tmp_path):
    downloads = Downloads(tmp_path, recent_bytes=300_000)
    (tmp_path / "ab").mkdir()
    for age, suffix in enumerate([RECENT] * 5 + [LASTING]):
        path = tmp_path / "ab" / f"ab{age}{suffix}"
        path.write_bytes(bytes(100_000))
        os.utime(path, (100 - age, 100 - age))
    downloads.make_room(100_000)
    assert sorted(name[2] for name in downloads.names_of("ab")) == ["0", "1", "2", "5"]


PACKINGS = [
    {"edition": 1, "bitsPerValue": 24},
    {"edition": 1, "bitsPerValue": 24, "packingType": "grid_second_order"},
    {"edition": 2},
    {"edition": 2, "bitsPerValue": 24, "packingType": "grid_ccsds"},
    {"edition": 2, "bitsPerValue": 24, "packingType": "grid_complex_spatial_differencing"},
]


@pytest.mark.parametrize("keys", PACKINGS, ids=lambda keys: " ".join(map(str, keys.values())))
def test_headers_describe_a_grib_file_as_its_whole_messages_do(keys):
    data = weather(steps=6, channels=["t2m"], shape=(91, 180))[:, 0]
    data[1::2, :9] = np.nan
    messages = [grib_message(field, "t2m", **keys) for field in data]
    content = b"heading\n".join(messages * 20)
    remote = InMemory(content)
    with remote.opened() as file:
        found = Grib(file, ReadOptions()).describe()
    assert contents_digest(found) == contents_digest(
        Grib(io.BytesIO(content), ReadOptions()).describe()
    )
    if keys.get("packingType") != "grid_second_order":  # Its keys come from its values.
        assert total_bytes(remote.asked) < 0.08 * len(content)
