"""Dagster's own status of each asset equals `wx status`, whatever is done to a project."""

import os
import random

import pytest
from archives import weather, write_netcdf
from colours import colours, graphql
from definitions import execute, tick

from wx_assets.defs.instance import open_instance
from wx_assets.pipeline.asset_graph import INPUT_ASSETS
from wx_assets.pipeline.status import status
from wx_catalog.artifacts.folder import DATA_ASSETS
from wx_catalog.errors import WxError

SETTINGS = {
    "channels": [["a", "b", "c"], ["a", "b"]],
    "splits": [{"train": [None, None]}, {"train": [None, "2001-01-02"]}],
    "audit": [{}, {"suspect": "fail"}],
    "events": [{}, {"storm": {"csv": "storms.csv"}}],
    "stats": [{}, {"weighting": "none"}],
    "source": ["data", "data/*.nc"],
}
NEVER_SETTLES = {"settle_seconds": 10**6}  # So the sensor only reports, and the walk builds.
DATA = weather(steps=36)


class Walk:
    """A project, and the things that happen to it."""

    def __init__(self, site, instance, ask, seed):
        self.site, self.instance, self.ask = site, instance, ask
        self.random = random.Random(seed)
        self.settings, self.cursor, self.repairs = {}, None, []
        self.write(0, 0)
        self.edit_event_list()

    def write(self, number, offset):
        write_netcdf(self.site.data / f"{number}.nc", DATA[12 * number :][:12] + offset)

    def configure(self, **more):
        self.site.configure(automation=NEVER_SETTLES, **self.settings, **more)

    def write_file(self):
        self.write(self.random.randrange(3), self.random.choice([0, 0.125]))

    def touch_file(self):
        (self.site.data / "0.nc").touch()

    def remove_file(self):
        (self.site.data / f"{self.random.choice([1, 2])}.nc").unlink(missing_ok=True)

    def edit_event_list(self):
        (self.site.root / "storms.csv").write_text(f"start\n2001-01-0{self.random.choice('12')}\n")

    def change_setting(self):
        key = self.random.choice(list(SETTINGS))
        usual, other = SETTINGS[key]
        self.settings[key] = usual if self.settings.get(key) == other else other
        self.configure()

    def truncate_file(self):
        path = self.site.data / "cut.nc"
        path.write_bytes((self.site.data / "0.nc").read_bytes()[:999])
        self.repairs.append(path.unlink)

    def zero_field(self):
        self.settings["audit"] = {"suspect": "fail"}
        self.configure()
        write_netcdf(self.site.data / "0.nc", DATA.where(DATA.time != DATA.time[5], 0)[:12])
        self.repairs.append(lambda: self.write(0, 0))

    def mistype_setting(self):
        self.configure(splitz={})
        self.repairs.append(self.configure)

    def rename_folder(self):
        moved = self.site.data.rename(self.site.root / "moved")
        self.repairs.append(lambda: moved.rename(self.site.data))

    def repair(self):
        self.repairs.pop()()

    def materialize_some(self):
        chosen = self.random.sample([*DATA_ASSETS, *DATA_ASSETS, *INPUT_ASSETS], k=2)
        execute(self.site, self.instance, None, set(chosen[: self.random.choice([1, 1, 2])]))

    def materialize_all(self):
        execute(self.site, self.instance, "build")

    def build_without_dagster(self):
        self.site.build()

    def let_sensor_act(self):
        """Do as the daemon does, for the two ticks in which the sensor must have reacted."""
        for _ in range(2):
            result = tick(self.site, self.instance, "watch", self.cursor)
            self.cursor = result.cursor
            for request in result.run_requests:
                chosen = [key.path[1] for key in request.asset_selection or ()]
                execute(self.site, self.instance, "build", chosen or None)

    def do(self, action):
        print(action.__name__, self.settings)
        action()
        if "materialize" not in action.__name__:  # A run must leave the colours true by itself.
            self.let_sensor_act()
        self.check()

    def check(self):
        shown, red = colours(self.ask)
        try:
            stale = status(self.site.project, "era5")["stale"]
        except WxError:
            assert red & set(INPUT_ASSETS)
            return
        assert {asset for asset in DATA_ASSETS if shown[asset] != "FRESH"} == set(stale)
        assert red <= set(stale)


@pytest.fixture
def walk(site, monkeypatch):
    with open_instance(site.catalog) as instance:
        monkeypatch.setenv("WX_CONFIG", str(site.configure(automation=NEVER_SETTLES).config))
        monkeypatch.setenv("DAGSTER_HOME", str(site.catalog / "dagster"))
        with graphql(instance) as ask:
            yield Walk(site, instance, ask, os.environ.get("WX_WALK_SEED", "1"))


def test_colours_equal_wx_status_through_edits_failures_and_partial_builds(walk):
    """WX_WALK_SEED takes another way."""
    edits = [walk.write_file, walk.touch_file, walk.remove_file, walk.edit_event_list]
    edits += [walk.change_setting] * 3
    faults = [walk.truncate_file, walk.zero_field, walk.mistype_setting, walk.rename_folder]
    builds = [walk.materialize_some] * 3 + [walk.materialize_all, walk.build_without_dagster]
    walk.do(walk.materialize_all)
    for event in walk.random.sample([*edits, *faults], k=len(edits) + len(faults)):
        walk.do(event)
        if event in faults:
            walk.do(walk.random.choice([walk.materialize_some, walk.materialize_all]))
            walk.do(walk.repair)
        else:
            walk.do(walk.random.choice(builds))
    walk.do(walk.materialize_all)
    shown, red = colours(walk.ask)
    assert ({shown[asset] for asset in (*INPUT_ASSETS, *DATA_ASSETS)}, red) == ({"FRESH"}, set())
