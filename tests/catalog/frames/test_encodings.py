"""The contract that every registered encoding keeps, alone and behind the frame reader."""

import errno
import os
from itertools import product
from typing import get_args

import jax.numpy as jnp
import numpy as np
import pytest
import zarr
from archives import Site, weather
from packed_fields import read_compact_by_xarray

from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.execution.reading import read_stored
from wx_catalog.artifacts import store as store_module
from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.artifacts.table import row_type
from wx_catalog.errors import WxError
from wx_catalog.frames import shards
from wx_catalog.frames.encodings import ENCODINGS, encoding_named
from wx_catalog.frames.reader import FrameReadError, open_frame_reader
from wx_catalog.frames.shards import DamagedShardError, ShardLayout, shard_bytes
from wx_catalog.grids.region import Region
from wx_catalog.grids.subset import GridSubset
from wx_catalog.storage.local import LocalPath

STEPS = 7
SHARD_STEPS = 3


def awkward_weather():
    """Weather with a hole, a constant field and both zeros."""
    truth = weather(steps=STEPS)
    truth[1, 0, 2, 3] = np.nan
    truth[2, 1] = 200
    truth[3, 2, 0, :2] = [0.0, -0.0]
    return truth


def to_stored(layout, values):
    """Return the stored values for (time, channel, lat, lon), and their packing."""
    fields = values.reshape(-1, *values.shape[2:])
    stored = np.empty(fields.shape, layout.dtype)
    rows = np.zeros(len(fields), row_type(layout))
    layout.encoder.to_stored(fields, stored, rows)
    rows = rows.reshape(values.shape[:2])
    return stored.reshape(values.shape), [rows[name] for name in layout.encoder.packing_columns]


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.asarray(actual).tobytes() == expected.tobytes()


def test_wx_yaml_offers_just_the_registered_encodings():
    assert set(get_args(DatasetConfig.model_fields["encoding"].annotation)) == set(ENCODINGS)
    with pytest.raises(WxError, match="does not know the encoding 'later'. Upgrade wx"):
        encoding_named("later")


@pytest.mark.parametrize("name", ENCODINGS)
def test_values_and_chunks_come_back(name):
    encoding = ENCODINGS[name]
    assert encoding.name == name
    values = awkward_weather().values
    stored, packing = to_stored(ShardLayout.choose(*values.shape[1:], name), values)

    physical = np.empty_like(values)
    encoding.to_physical(stored, packing, physical)
    assert_same_bits(encoding.to_physical_on_device(jnp.asarray(stored), packing, jnp), physical)
    np.testing.assert_array_equal(stored[1, 0, 2, 3], encoding.fill_value)
    if encoding.is_lossy:
        np.testing.assert_allclose(physical, values, atol=0.01)
    else:
        assert_same_bits(physical, values)
        assert_same_bits(stored, values)

    encoded = encoding.encode_chunk(stored[1]).tobytes()
    decoded = np.empty_like(stored[1])
    encoding.decode_chunk(np.frombuffer(encoded, np.uint8), decoded)
    assert_same_bits(decoded, stored[1])
    assert encoding.has_fixed_size == (encoded == stored[1].tobytes())


@pytest.mark.parametrize(("name", "chunk_channels"), list(product(ENCODINGS, (1, 3))))
class TestFrameReader:
    @pytest.fixture(autouse=True)
    def _write_shards(self, tmp_path, name, chunk_channels):
        layout = ShardLayout(3, 5, 8, chunk_channels, SHARD_STEPS, name)
        self.stored, _ = to_stored(layout, awkward_weather().values)
        for number, start in enumerate(range(0, STEPS, SHARD_STEPS)):
            content = shard_bytes(layout, self.stored[start : start + SHARD_STEPS])
            (tmp_path / layout.shard_name(number)).write_bytes(b"".join(content))
        self.second_shard = tmp_path / layout.shard_name(1)
        self.reader = open_frame_reader(LocalPath(tmp_path), layout)

    def read(self, frames, channels):
        out = np.empty((len(frames), len(channels), 5, 8), self.stored.dtype)
        self.reader.read(frames, channels, out)
        return out

    def test_any_frames_and_channels(self):
        all_frames = [range(STEPS), [6, 0, 1, 1, 4], []]
        for frames, channels in product(all_frames, [range(3), [2, 0], [1, 1], []]):
            assert_same_bits(self.read(frames, channels), self.stored[np.ix_(frames, channels)])

    def test_damage_is_named(self):
        self.second_shard.write_bytes(b"flip" + self.second_shard.read_bytes()[4:])
        with pytest.raises(DamagedShardError, match="chunk 0 of this shard fails its checksum"):
            self.read(range(STEPS), range(3))
        os.truncate(self.second_shard, 10)
        with pytest.raises(DamagedShardError, match="cut short"):
            self.read(range(STEPS), range(3))
        self.second_shard.unlink()
        with pytest.raises(DamagedShardError, match=f"{self.second_shard}: this shard is missing"):
            self.read(range(STEPS), range(3))

    def test_a_fault_that_may_pass_names_the_first_frame_not_read(self):
        self.second_shard.unlink()
        self.second_shard.symlink_to(self.second_shard.name)
        with pytest.raises(FrameReadError) as raised:
            self.read(range(STEPS), range(3))
        assert (raised.value.frame, raised.value.cause.errno) == (SHARD_STEPS, errno.ELOOP)


def test_more_small_chunks_than_one_system_call_takes(tmp_path):
    layout = ShardLayout.choose(1, 1, 2, "float32")
    stored = np.arange(2 * layout.steps, dtype=np.float32).reshape(-1, 1, 1, 2)
    (tmp_path / layout.shard_name(0)).write_bytes(b"".join(shard_bytes(layout, stored)))
    out = np.empty_like(stored)
    open_frame_reader(LocalPath(tmp_path), layout).read(range(layout.steps), [0], out)
    assert_same_bits(out, stored)


@pytest.fixture(scope="module", params=ENCODINGS)
def store(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "MAX_STEPS", SHARD_STEPS)
        site = Site(tmp_path_factory.mktemp("encoded"))
        return artifacts_of(site.built(awkward_weather(), encoding=request.param)).store


def test_zarr_reads_the_same_stored_values(store):
    by_zarr = zarr.open_array(store.shard_folder.address, mode="r")[:]
    if store.layout.encoding == "compact":  # Zarr sees its codes.
        by_zarr = read_compact_by_xarray(store.location.address)
    assert_same_bits(by_zarr, to_stored(store.layout, awkward_weather().values)[0])
    by_wx = read_stored(store.artifact.path, np.arange(STEPS), range(3), raw=True)
    assert_same_bits(by_wx, by_zarr)


def test_a_task_reads_the_same_physical_values_whole_and_across_the_seam(store):
    frames, channels = np.array([3, 1, 2, 6]), [2, 0]
    expected = store.read(frames.tolist(), channels)
    assert_same_bits(read_stored(store.artifact.path, frames, channels), expected)
    crop = GridSubset.of(store.grid, Region(lat=(0, 90), lon=(-50, 140)), None)
    cropped = read_stored(store.artifact.path, frames, channels, crop=crop)
    assert_same_bits(cropped, expected[:, :, :3, [7, 0, 1, 2, 3]])


def test_a_task_tries_again_after_a_fault_that_may_pass(store, monkeypatch):
    expected = store.read(range(STEPS), range(3))
    shard = store.shard_location(SHARD_STEPS).local_path
    aside = shard.rename(shard.with_name("aside"))
    shard.symlink_to(shard.name)  # Opening it fails, and not as a missing file does.
    monkeypatch.setattr(store_module, "sleep", lambda seconds: None)
    with pytest.raises(WxError, match=f"{shard}: cannot read 2001-01-01T18.*, in 5 tries"):
        read_stored(store.artifact.path, np.arange(STEPS), range(3))
    monkeypatch.setattr(store_module, "sleep", lambda seconds: aside.replace(shard))
    assert_same_bits(read_stored(store.artifact.path, np.arange(STEPS), range(3)), expected)
