"""Saving a stream's state and carrying on from it, also across releases."""

import itertools
import json

import numpy as np
import pytest
from archives import Site, weather
from hypothesis import given, settings
from hypothesis import strategies as st

from wx_catalog.grids.region import Region
from wx_training import Stream, WxError
from wx_training.stream import stream as stream_module
from wx_training.stream.derived.forcings import ALL_FORCINGS
from wx_training.stream.sampling import settings as stream_settings


def open_stream(ds, state=None, allow=(), **options):
    stream = Stream(ds, **{"batch_size": 8, "backend": "numpy", **options})
    if state is not None:
        stream.load_state_dict(json.loads(json.dumps(state, allow_nan=False)), allow=allow)
    return stream


def take(stream, count):
    batches = itertools.islice(stream, count)
    return [
        (b.times.tolist(), np.asarray(b.mask).tolist(), np.asarray(b.inputs).tobytes())
        for b in batches
    ]


contents = st.fixed_dictionaries(
    {
        "batch_size": st.sampled_from([8, 13, 20]),
        "seed": st.integers(0, 9),
        "shuffle": st.booleans(),
        "drop_last": st.booleans(),
        "passes": st.sampled_from([None, 2]),
        "samples_per_year": st.sampled_from([None, 12]),
        "events": st.sampled_from([None, {"episode-2002-01": 3}]),
    }
)


@settings(max_examples=25)
@given(contents, st.integers(1, 3), st.integers(0, 4))
@pytest.mark.filterwarnings("ignore:This stream has run out")
def test_a_resume_at_every_position_and_a_resume_of_that(plain, content, workers, depth):
    ds, total = plain[1], 17
    with open_stream(ds, **content) as stream:
        states, unbroken = [stream.state_dict()], []
        for _ in range(total):
            unbroken += take(stream, 1)
            states.append(stream.state_dict())
    for at, state in enumerate(states):
        with open_stream(ds, state, num_workers=workers, prefetch_batches=depth, **content) as once:
            middle = (total - at) // 2
            batches = take(once, middle)
            with open_stream(ds, once.state_dict(), **content) as twice:
                assert batches + take(twice, total - at - middle) == unbroken[at:]
                assert twice.samples_seen == stream.samples_seen
                assert twice.state_dict() == states[-1]


def test_a_running_stream_can_go_back(plain):
    with open_stream(plain[1]) as stream:
        state, first = stream.state_dict(), take(stream, 9)
        stream.load_state_dict(state)
        assert take(stream, 9) == first


def test_a_state_holds_on_other_devices(plain):
    with open_stream(plain[1], backend="cpu", num_devices=8) as stream:
        take(stream, 3)
        with open_stream(plain[1], stream.state_dict(), backend="cpu", num_devices=2) as resumed:
            assert take(resumed, 9) == take(stream, 9)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_state_is_under_a_kilobyte_with_everything_set(site):
    names = [f"temperature_{level}" for level in range(80)]
    ds = site.built(weather(channels=names))
    options = {
        "seed": 2**64 - 1,
        "patch_size": 2,
        "region": {"lat": (-45.25, 45.25), "lon": (-100.25, 100.25)},
        "samples_per_year": 10**6,
        "start_hours": range(0, 24, 2),
        "events": {"episode": 1.25, "episode-2001-01": 1.25},
        "forcings": ALL_FORCINGS[:4],
        "fill_nan": np.nan,
        "passes": 10**9,
    }
    far = open_stream(ds, **options).state_dict() | {"step": 10**7}
    with open_stream(ds, far, **options) as stream:
        next(stream)
        assert stream.samples_seen == 8 * (10**7 + 1)
        assert len(json.dumps(stream.state_dict())) < 1000


def test_other_settings_are_refused_with_each_difference(plain):
    state = open_stream(plain[1]).state_dict()
    with pytest.raises(WxError, match=r"batch_size: was 8, is now 4\n  seed: was 0, is now 1"):
        open_stream(plain[1], state, allow=["batch_size"], batch_size=4, seed=1)
    with pytest.raises(WxError, match="windows: was"):
        open_stream(plain[1], state, weights=np.arange(1, 60))


@pytest.mark.parametrize(
    ("damage", "message"),
    [({"step": -1}, "damaged"), ({"stream": None}, "damaged"), ({"format": 2}, "Upgrade wx")],
)
def test_a_damaged_state_is_refused(plain, damage, message):
    with pytest.raises(WxError, match=message):
        open_stream(plain[1], open_stream(plain[1]).state_dict() | damage)


def test_other_data_is_refused_but_a_longer_test_split_is_not(site):
    data, splits = weather(steps=80), {"train": [None, "2001-01-10"], "test": ["2001-01-11", None]}
    with open_stream(site.built(data[:60], splits=splits)) as stream:
        take(stream, 2)
        state = stream.state_dict()
        assert take(open_stream(site.built(data), state), 5) == take(stream, 5)
    data[7, 0, 0, 0] += 1
    with pytest.raises(WxError, match="data: was"):
        open_stream(site.built(data), state)
    assert open_stream(site.open(), state, allow="data").samples_seen == 16


@pytest.mark.parametrize("change", [{"batch_size": 5}, {"num_steps": 4}])
def test_an_allowed_change_starts_the_next_pass(plain, change):
    with open_stream(plain[1]) as stream:
        take(stream, 9)  # Into the second pass.
    with open_stream(plain[1], stream.state_dict(), allow=list(change), **change) as changed:
        batches = take(changed, 3)
        assert changed.samples_seen == 72 + 3 * change.get("batch_size", 8)
        batches += take(open_stream(plain[1], changed.state_dict(), **change), 3)
    with open_stream(plain[1], **change) as fresh:
        take(fresh, 2 * fresh.steps_per_pass)
        assert batches == take(fresh, 6)


# Every keyword that a state records, and the state that the first release saved after five batches.
RELEASED_OPTIONS = {
    "batch_size": 4,
    "seed": 3,
    "history": 2,
    "num_steps": 2,
    "stride": 2,
    "target_channels": ["tp", "soil"],
    "patch_size": 2,
    "region": {"lat": (-50, 50)},
    "samples_per_year": 15,
    "start_hours": [0, 6, 12],
    "events": {"episode": 2},
    "forcings": ["cos_zenith", "sin_day", "cos_day", "sin_year"],
    "fill_nan": np.nan,
    "drop_last": False,
    "passes": 3,
    "differences": True,
}
RELEASED_STATE = {
    "format": 1,
    "step": 5,
    "first_pass": 0,
    "samples_before": 0,
    "next_pass": 2,
    "samples_seen": 20,
    "stream": {
        "split": "train",
        "batch_size": 4,
        "seed": 3,
        "history": 2,
        "num_steps": 2,
        "stride": 2,
        "channels": ["t2m", "tp", "soil"],
        "target_channels": ["tp", "soil"],
        "patch_size": [2, 2],
        "region": {"lat": [-50.0, 50.0], "lon": None},
        "samples_per_year": 15,
        "start_hours": [0, 6, 12],
        "events": {"episode": 2.0},
        "forcings": "4 long #41466007341c",
        "fill_nan": "nan",
        "shuffle": True,
        "drop_last": False,
        "passes": 3,
        "normalize": True,
        "differences": True,
        "data": "653928a1cff9bdd3",
        "statistics": "104d9861358f4c31",
        "windows": "15 #36576050f304",
    },
}
RELEASED_NEXT_TIMES = ["2001-01-03T12", "2001-01-06T12", "2001-01-07T00", "2001-01-02T12"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The dataset of `RELEASED_STATE`, which has a channel with each kind of transform."""
    data = weather(steps=30, channels=["t2m", "tp", "soil"])
    data.values[...] = np.arange(data.size).reshape(data.shape) ** 2 % 7
    methods = {"tp": {"method": "log", "epsilon": 0.5}, "soil": {"method": "categorical", "top": 3}}
    site = Site(tmp_path_factory.mktemp("released"))
    return site.built(data, stats={"normalize": methods, "strides": [2]})


def assert_as_released(ds):
    """A stream saves the released state to the byte, and carries on from it as the release did."""
    with open_stream(ds, **RELEASED_OPTIONS) as stream:
        take(stream, 5)
        assert json.dumps(stream.state_dict()) == json.dumps(RELEASED_STATE)
    with open_stream(ds, RELEASED_STATE, **RELEASED_OPTIONS) as stream:
        init_times = next(stream).times[:, 1]
    np.testing.assert_array_equal(init_times, np.array(RELEASED_NEXT_TIMES, "datetime64[s]"))


def test_golden_state(released):
    """Users have saved states like this one. It must never change."""
    assert_as_released(released)


class FurtherRegion(Region):
    land_only: bool = False


class FurtherSettings(stream_settings.BatchSettings):
    region: FurtherRegion | None
    crop: tuple[int, int] | None = None
    jitter: int | None = 0


def use_further_settings(monkeypatch, **further):
    """Make `Stream` act as a later release would, which has more keywords and is given these."""

    def check_keywords(model, **keywords):
        if model is stream_settings.BatchSettings:
            return stream_settings.check_keywords(FurtherSettings, **keywords | further)
        return stream_settings.check_keywords(model, **keywords)

    monkeypatch.setattr(stream_module, "check_keywords", check_keywords)


@pytest.mark.parametrize("further", [{}, {"crop": None, "jitter": 0}], ids=["left out", "given"])
def test_a_further_setting_at_its_default_changes_no_state(released, monkeypatch, further):
    use_further_settings(monkeypatch, **further)
    assert_as_released(released)


@pytest.mark.parametrize(
    "further",
    [{"crop": (2, 4)}, {"jitter": None}, {"region": {"lat": (-50, 50), "land_only": True}}],
    ids=str,
)
def test_a_further_setting_in_use_is_compared(released, monkeypatch, further):
    (name,) = further
    use_further_settings(monkeypatch, **further)
    with pytest.raises(WxError, match=f"{name}: was"):
        open_stream(released, RELEASED_STATE, **RELEASED_OPTIONS)
    state = open_stream(released, **RELEASED_OPTIONS).state_dict()
    open_stream(released, state, **RELEASED_OPTIONS)
    monkeypatch.undo()
    with pytest.raises(WxError, match=f"{name}: was"):
        open_stream(released, state, **RELEASED_OPTIONS)
