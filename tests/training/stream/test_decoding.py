"""The kernel's decoder gives the bits that Blosc gives, and survives any bytes."""

import ctypes
import os
from types import SimpleNamespace

import numpy as np
import pytest
from numcodecs import lz4
from packed_fields import awkward_fields

from wx_assets.pipeline.table.tabulate import tabulate
from wx_catalog.frames.checksum import CRC_BYTES
from wx_catalog.frames.shards import ShardLayout, shard_bytes
from wx_catalog.runtime.memory import pageable
from wx_training.stream.reading import decoding, lz4_blocks
from wx_training.stream.reading.access import PLAIN

GUARD = 4096


class Shard:
    """A shard of two frames, with a decoder and a scratch that is followed by a guard."""

    def __init__(self, frame, encoding, chunk_channels):
        self.values = np.array([frame, frame[::-1]])
        layout = ShardLayout(*frame.shape, chunk_channels, 3, encoding)
        with np.errstate(all="ignore"):
            rows, stored = tabulate(self.values, np.ones((frame.shape[1], 1)), layout)
        self.parts = [bytes(part) for part in shard_bytes(layout, stored, rows)]
        self.decoder = decoding.make_decoder(SimpleNamespace(layout=layout, times=range(2)))
        self.memory = np.frombuffer(pageable(decoding.scratch_bytes(layout) + GUARD), np.uint8)
        self.scratch = self.memory.ctypes.data

    def load(self, path, frame, chunk):
        file = os.open(path, os.O_RDONLY)
        try:
            start, size = decoding.locate(self.decoder, file, frame, chunk, self.scratch, PLAIN)
            self.encoded = np.frombuffer(
                os.pread(file, size, start) + bytes(lz4_blocks.SLACK), "u1"
            )
            address = self.encoded.ctypes.data
            return decoding.start_decoding(self.decoder, address, size - CRC_BYTES, self.scratch)
        finally:
            os.close(file)

    def decode(self, first, count):
        address = decoding.decode(self.decoder, first, count, self.scratch)
        return ctypes.string_at(address, 4 * count) if address else None


@pytest.mark.parametrize("encoding", ["lz4", "compact"])
@pytest.mark.parametrize(
    ("shape", "chunk_channels"), [((1, 2), 10), ((3, 4), 1), ((24, 40), 1), ((131, 157), 10)]
)
def test_any_range_of_any_chunk(tmp_path, encoding, shape, chunk_channels):
    shard = Shard(awkward_fields(shape), encoding, chunk_channels)
    (tmp_path / "shard").write_bytes(b"".join(shard.parts))
    chunks = shard.values.reshape(2, 10 // chunk_channels, -1)
    random = np.random.default_rng(0)
    for frame, chunk in np.ndindex(chunks.shape[:2]):
        truth = chunks[frame, chunk]
        assert shard.load(tmp_path / "shard", frame, chunk)
        for first, end in [(0, len(truth)), *np.sort(random.integers(0, len(truth), (6, 2)))]:
            assert shard.decode(first, end - first) == truth[first:end].tobytes()


def test_a_damaged_index_is_a_failure(tmp_path):
    shard = Shard(awkward_fields((3, 4)), "compact", 10)
    content = b"".join(shard.parts)
    for damaged in (b"", content[:-1], content[:-9] + b"x" + content[-8:]):
        (tmp_path / "shard").write_bytes(damaged)
        assert not shard.load(tmp_path / "shard", 0, 0)
    (tmp_path / "shard").write_bytes(content)
    assert shard.load(tmp_path / "shard", 1, 0)


@pytest.mark.parametrize("encoding", ["lz4", "compact"])
def test_bytes_that_passed_their_checksum_by_chance_stay_in_the_scratch(encoding):
    shard = Shard(awkward_fields((12, 20)), encoding, 10)
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(3000):
        chunk = np.frombuffer(shard.parts[0] + bytes(lz4_blocks.SLACK), np.uint8).copy()
        size = len(shard.parts[0]) - random.choice([0, 0, random.integers(len(shard.parts[0]))])
        chunk[random.integers(0, random.choice([24, 300, len(chunk)]), 3)] = random.integers(256)
        started = decoding.start_decoding(shard.decoder, chunk.ctypes.data, size, shard.scratch)
        refused += not started or shard.decode(0, 2400) is None
    assert 1000 < refused < 3000
    assert not shard.memory[shard.decoder.encoded_at :].any()


def test_lz4_with_every_short_period_and_long_lengths():
    random = np.random.default_rng(0)
    repeats = [random.bytes(period) * count for period in range(1, 70) for count in (2, 5, 300)]
    truth = b"".join([*repeats, random.bytes(1000)])
    packed = lz4.compress(truth)[4:]
    source = np.frombuffer(packed + bytes(lz4_blocks.SLACK), np.uint8)
    out = np.zeros(len(truth) + lz4_blocks.SLACK + GUARD, np.uint8)
    for count in (len(truth) - 1, len(truth) + 1, len(truth)):
        succeeded = lz4_blocks.decompress(source.ctypes.data, len(packed), out.ctypes.data, count)
        assert succeeded == (count == len(truth))
    assert out[: len(truth)].tobytes() == truth
    assert not out[-GUARD:].any()
