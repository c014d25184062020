"""Random edits to an archive, against a simple model and against a build from nothing."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from archives import Site, weather, write_hdf5
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from wx_assets.pipeline.repair import verify
from wx_assets.pipeline.status import status
from wx_catalog.hashing import digest, file_hash
from wx_catalog.upkeep.tags import set_tag

SLOTS = st.integers(0, 5)  # Each is a file of seven steps. They cross a month and a year.
SETTINGS = st.sampled_from(
    [
        {"channels": None},
        {"channels": ["c", "a"]},
        {"channels": ["b"]},
        {"encoding": "float32"},
        {"encoding": "lz4"},
        {"encoding": "int16"},
        {"stats": {"strides": [1, 2], "weighting": "none"}},
        {"stats": {"normalize": "log"}},
        {"splits": {"train": [[None, "2001-12-28"], ["2001-12-30", None]]}},
        {"fingerprint": "stat"},
    ]
)


def contents(slot, seed):
    data = weather("2001-12-27", 42, seed=seed)[7 * slot :][:7]
    data[:, 1, :2, : seed % 3] = np.nan
    return data


class Archive(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.root = Path(tempfile.mkdtemp())
        self.site, self.files, self.settings = Site(self.root / "site"), {}, {}
        self.seen, self.held, self.names = {}, set(), 0
        self.fresh_builds = {}
        self.write(2, 0)

    def teardown(self):
        shutil.rmtree(self.root)

    def pick(self, slot):
        return sorted(self.files)[slot % len(self.files)]

    @rule(slot=SLOTS, seed=st.integers(0, 3))
    def write(self, slot, seed):
        path = self.files.get(slot, [self.site.data / f"{slot}.h5"])[0]
        self.files[slot] = path, contents(slot, seed)
        write_hdf5(*self.files[slot])

    @precondition(lambda self: len(self.files) > 1)
    @rule(slot=SLOTS)
    def delete(self, slot):
        self.files.pop(self.pick(slot))[0].unlink()

    @rule(slot=SLOTS, repack=st.booleans())
    def rename(self, slot, repack):
        path, data = self.files[slot := self.pick(slot)]
        self.names += 1
        self.files[slot] = path.rename(path.with_name(f"renamed{self.names}.h5")), data
        if repack:
            write_hdf5(*self.files[slot], compression="gzip", chunks=(7, 2, 3, 5))

    @rule(change=SETTINGS)
    def reconfigure(self, change):
        self.settings |= change
        self.site.configure(**self.settings)

    @rule(as_tag=st.booleans())
    def hold(self, as_tag):
        name = f"hold{len(self.seen)}x{self.site.open().version}"
        self.held.add(
            set_tag(self.site.folder, name, None) if as_tag else self.site.open(run=name).version
        )

    @rule()
    def collect_garbage(self):
        kept = self.held | {self.site.open().version}
        assert set(self.site.gc(0, dry_run=False)["kept"]) == kept
        self.seen = {version: self.seen[version] for version in kept}
        assert self.site.folder.versions("dataset") == sorted(kept)

    def built_from_nothing(self):
        """The present files and settings in a catalog of their own, built once for each state."""
        hashes = {path.name: file_hash(path) for path, _ in self.files.values()}
        state = digest([self.settings, hashes])
        if state not in self.fresh_builds:
            site = Site(self.root / state)
            self.fresh_builds[state] = site.built(**self.settings, source=str(self.site.data))
        return self.fresh_builds[state]

    @invariant()
    def equals_a_build_from_nothing(self):
        ds = self.site.built()
        project = self.site.project
        assert status(project, "era5")["up_to_date"]
        fresh = self.built_from_nothing()
        assert ds.version == fresh.version
        xr.testing.assert_identical(ds.stats, fresh.stats)
        xr.testing.assert_identical(values := ds.to_xarray().load(), fresh.to_xarray())
        np.testing.assert_array_equal(ds.missing, fresh.missing)
        model = xr.concat([self.files[slot][1] for slot in sorted(self.files)], "time")
        lossy = self.settings.get("encoding") == "int16"
        np.testing.assert_allclose(values, model.sel(channel=list(ds.channels)), 0, 1e-3 * lossy)
        self.seen[ds.version] = values
        for version, expected in self.seen.items():
            xr.testing.assert_identical(self.site.open(version=version).to_xarray(), expected)
        assert verify(project, "era5", repair=False)["damaged"] == []


def test_an_incremental_build_always_equals_a_build_from_nothing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # Nothing crashes here, and flushing is slow.
    monkeypatch.setattr("wx_catalog.frames.shards.MAX_STEPS", 4)
    monkeypatch.setattr("wx_catalog.artifacts.table._SEGMENT_ROWS", 30)
    monkeypatch.setattr("wx_assets.pipeline.store.zarr_store.MOST_LINKED_SHARDS", 5)
    run_state_machine_as_test(Archive, settings=settings(max_examples=6, stateful_step_count=14))
