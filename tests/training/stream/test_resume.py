import itertools
import json

import numpy as np
import pytest
from archives import weather
from hypothesis import given, settings
from hypothesis import strategies as st

from wx_training import Stream, WxError
from wx_training.stream.derived.forcings import FORCINGS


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
def test_a_resume_at_every_position_and_a_resume_of_that(plain, content, workers, depth):
    ds, total = plain[1], 17
    with open_stream(ds, **content) as stream:
        states, unbroken = [stream.state_dict()], []
        for _ in range(total):
            unbroken += take(stream, 1)
            states.append(stream.state_dict())
    for at, state in enumerate(states):
        with open_stream(ds, state, num_workers=workers, prefetch_batches=depth, **content) as once:
            batches = take(once, middle := (total - at) // 2)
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
        "forcings": FORCINGS[:4],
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
