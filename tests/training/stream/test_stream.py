"""What a stream's batches hold, against xarray."""

import itertools

import ephem
import numpy as np
import pytest
from archives import Site, frames_at, weather
from hypothesis import given
from hypothesis import strategies as st

from wx_training import Stream, WxError
from wx_training.stream.derived.forcings import ALL_FORCINGS

ONCE = {"passes": 1, "drop_last": False, "backend": "numpy"}
SIX_HOURS = np.timedelta64(6, "h")


def all_times(stream):
    return np.concatenate([batch.times[batch.mask] for batch in stream])


def test_the_defaults(plain):
    _, ds, truth = plain
    with Stream(ds, split="train", batch_size=8, seed=0) as stream:
        for batch in itertools.islice(stream, 20):
            expected = ds.normalize(frames_at(truth, batch.times))
            np.testing.assert_array_equal(batch.inputs, expected[:, :1], strict=True)
            np.testing.assert_array_equal(batch.targets, expected[:, 1:], strict=True)
        assert (stream.num_windows, stream.steps_per_pass, stream.samples_seen) == (59, 7, 160)
        assert batch.inputs.sharding.spec[0] == "batch"
        assert stream
        with pytest.raises(TypeError, match="endless"):
            len(stream)


channel_lists = st.lists(st.sampled_from("abc"), min_size=1, unique=True)


@given(st.integers(1, 3), st.integers(0, 3), st.integers(1, 3), channel_lists, channel_lists)
@pytest.mark.filterwarnings("ignore:`target_channels` has no effect")
def test_any_window_shape_and_channels(plain, history, num_steps, stride, inputs, targets):
    _, ds, truth = plain
    shape = {"history": history, "num_steps": num_steps, "stride": stride}
    stream = Stream(ds, batch_size=16, channels=inputs, target_channels=targets, **shape, **ONCE)
    seen = []
    for batch in stream:
        assert (np.diff(batch.times) == stride * SIX_HOURS).all()
        for found, names, times in (
            (batch.inputs, inputs, batch.times[:, :history]),
            (batch.targets, targets, batch.times[:, history:]),
        ):
            expected = ds.normalize(frames_at(truth.sel(channel=names), times), names)
            np.testing.assert_array_equal(found, expected)
        seen.extend(batch.times[batch.mask, 0])
    count = 60 - (history + num_steps - 1) * stride
    np.testing.assert_array_equal(sorted(seen), truth.time[:count])
    assert (len(stream), stream.samples_seen) == (-(-count // 16), count)


@pytest.fixture(scope="module", params=[(61, 151), (181, 240)], ids=["small", "large"])
def holed(request, tmp_path_factory):
    """Both kinds of chunk, each longer than the kernel's block, with missing points."""
    truth = weather(steps=6, channels="abcde", shape=request.param)
    truth.values[np.random.default_rng(1).random(truth.shape) < 0.05] = np.nan
    return Site(tmp_path_factory.mktemp("holed")).built(truth), truth


@given(
    lat=st.tuples(st.integers(-90, -10), st.integers(10, 90)),
    west=st.integers(-180, 360),
    width=st.integers(30, 359),
    patch=st.tuples(st.integers(1, 5), st.integers(1, 7)),
    verify=st.sampled_from(["first", "always", "never"]),
    workers=st.integers(1, 3),
)
def test_any_region_and_patch(holed, lat, west, width, patch, verify, workers):
    ds, truth = holed
    region = {"lat": lat, "lon": (west, west + width)}
    options = {"channels": ["d", "b"], "fill_nan": -7, "verify": verify, "num_workers": workers}
    stream = Stream(ds, batch_size=5, region=region, patch_size=patch, **options, **ONCE)
    turned = truth.assign_coords(lon=((truth.lon - west).round(6) % 360 + west)).sortby("lon")
    part = turned.sel(lat=slice(lat[1] + 1e-6, lat[0] - 1e-6), lon=slice(None, west + width + 1e-6))
    rows, columns = (size // n * n for size, n in zip(part.shape[2:], patch, strict=True))
    part = part[:, [3, 1], :rows, :columns]
    (batch,) = stream
    expected = ds.normalize(frames_at(part, batch.times[:, 1:]), ["d", "b"])
    np.testing.assert_array_equal(batch.targets, np.nan_to_num(expected, nan=-7))
    np.testing.assert_allclose(stream.lon, part.lon, atol=1e-4)
    np.testing.assert_allclose(stream.lat, part.lat, atol=1e-4)


def test_raw_values_with_their_holes(holed):
    ds, truth = holed
    (batch,) = Stream(ds, batch_size=5, normalize=False, fill_nan=np.nan, shuffle=False, **ONCE)
    np.testing.assert_array_equal(batch.inputs[:, 0], truth[:5])


def test_start_hours_and_one_window_go_by_the_last_input(plain):
    _, ds, truth = plain
    stream = Stream(ds, batch_size=4, history=2, start_hours=[0, 12], normalize=False, **ONCE)
    np.testing.assert_array_equal(np.sort(all_times(stream)[:, 1]), truth.time[2:-1:2])
    for time in ("2001-12-24T18:00", truth.time.values[3], truth.get_index("time")[3]):
        np.testing.assert_array_equal(stream.window(time).inputs, truth.values[None, 2:4])
    with pytest.raises(WxError, match="nearest is at 2001-12-24T06:00"):
        stream.window("2001-12-24")


def test_samples_per_year_is_a_seeded_subset_of_each_year(plain):
    def chosen(seed, count=5):
        stream = Stream(plain[1], batch_size=4, seed=seed, samples_per_year=count, **ONCE)
        return np.sort(all_times(stream)[:, 0])

    assert chosen(0).astype("datetime64[Y]").astype(str).tolist() == ["2001"] * 5 + ["2002"] * 5
    assert chosen(0).tolist() == chosen(0).tolist() != chosen(1).tolist()
    assert len(chosen(0, 30)) == 30 + 27


def test_weights_set_how_often_a_window_comes(plain):
    def recent_thrice(times):
        return np.where(times >= np.datetime64("2002"), 3, times >= np.datetime64("2001-12-25"))

    stream = Stream(plain[1], batch_size=4, weights=recent_thrice, **ONCE | {"passes": 40})
    times = all_times(stream)[:, 0]
    assert times.min() == np.datetime64("2001-12-25")
    assert (times >= np.datetime64("2002")).mean() == pytest.approx(81 / 109, abs=0.01)


def test_events_keep_drop_or_favour_the_windows_that_touch_them(plain):
    def touching(events, passes=1):
        stream = Stream(plain[1], batch_size=4, events=events, **ONCE | {"passes": passes})
        return all_times(stream)[:, 1] >= np.datetime64("2002")

    assert touching("episode-2002-01").tolist() == [True] * 28
    assert touching({"episode-2002-01": 0}).tolist() == [False] * 31
    assert len(touching(["episode"])) == 59
    assert touching({"episode-2002-01": 4}, 20).mean() == pytest.approx(112 / 143, abs=0.01)


def test_forcings_match_an_ephemeris_and_the_calendar(site):
    ds = site.built(weather("1987-03-01", 30, freq="11003h"))
    (batch,) = Stream(ds, batch_size=29, forcings=ALL_FORCINGS[:5], **ONCE)
    assert batch.forcings.shape == (29, 2, 5, 5, 8)
    observer = ephem.Observer()
    observer.pressure = 0
    for window, step, y, x in itertools.product(range(29), range(2), range(5), (0, 3, 5)):
        time = batch.times[window, step].item()
        observer.date, observer.lat, observer.lon = time, *np.deg2rad([ds.lat[y], ds.lon[x]])
        day = 2 * np.pi * (time.hour / 24 + ds.lon[x] / 360)
        start, end = (time.replace(time.year + n, 1, 1, 0) for n in (0, 1))
        year = 2 * np.pi * ((time - start) / (end - start))
        sun = np.sin(ephem.Sun(observer).alt)
        expected = sun, np.sin(day), np.cos(day), np.sin(year), np.cos(year)
        np.testing.assert_allclose(batch.forcings[window, step, :, y, x], expected, atol=4e-4)


def test_forcings_and_times_in_a_model_calendar(site):
    ds = site.built(weather(steps=13, freq="30D", calendar="360_day"))
    stream = Stream(ds, batch_size=12, forcings=["cos_year", "cos_zenith"], shuffle=False, **ONCE)
    (batch,) = stream
    assert batch.times[1, 1].isoformat() == "2001-03-01T00:00:00"
    year, pole = batch.forcings[:, 0, :, 0, 0].T
    np.testing.assert_allclose(year, np.cos(np.arange(12) * np.pi / 6), atol=1e-6)
    np.testing.assert_allclose(pole[[0, 6]], [-0.39, 0.39], atol=0.01)
    np.testing.assert_array_equal(stream.window(batch.times[4, 0]).inputs, batch.inputs[4:5])


def test_ranks_share_out_the_global_batch(plain):
    options = {"batch_size": 6, "forcings": ["sin_day"], **ONCE}
    ranks = [Stream(plain[1], rank=rank, world_size=3, **options) for rank in range(3)]
    for whole, *parts in zip(Stream(plain[1], **options), *ranks, strict=True):
        for name in ("inputs", "targets", "times", "mask", "forcings"):
            joined = np.concatenate([getattr(part, name) for part in parts])
            np.testing.assert_array_equal(joined, getattr(whole, name))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "tran"}, "Did you mean 'train'"),
        ({"batch_size": 0}, r"Stream\(batch_size=0\): .*greater than 0"),
        ({"batch_size": 64}, "batch of 64 needs as many windows, but there are 59"),
        ({"num_steps": 60}, "takes 61 steps in a row"),
        ({"channels": ["a", "q"]}, "no channel 'q'"),
        ({"channels": [0, "a"]}, "chosen twice"),
        ({"target_channels": [3]}, "indices run from 0 to 2"),
        ({"patch_size": 9}, "9x9, more than the 8x12"),
        ({"region": {"lat": (1, 2)}}, "holds no point"),
        ({"region": {"lats": (1, 2)}}, "Did you mean 'lat'"),
        ({"start_hours": [3]}, r"starts at the hours \[3\]"),
        ({"events": "storm"}, "No event has the kind or id 'storm'"),
        ({"weights": [1, 2]}, "must be 59 numbers"),
        ({"weights": -np.ones(59)}, "at 2001-12-24T00:00 is -1"),
        ({"forcings": ["cos_zenit"]}, "Did you mean 'cos_zenith'"),
        ({"verify": True}, "'first', 'always' or 'never'"),
        ({"backend": "abacus"}, "no backend 'abacus'"),
        ({"backend": "cpu", "num_devices": 9}, "this host has 8"),
        ({"backend": "cpu", "num_devices": 3}, "length 32, which does not divide over 3"),
        ({"sharding": "batch"}, "must be a NamedSharding"),
        ({"world_size": 2}, 'need `backend="numpy"`'),
        ({"backend": "numpy", "world_size": 5}, "does not divide by `world_size`, 5"),
        ({"backend": "numpy", "rank": 1}, "below `world_size`"),
    ],
)
def test_a_wrong_keyword_is_explained(plain, options, message):
    with pytest.raises(WxError, match=message):
        Stream(plain[1], **options)


def test_the_share_of_time_spent_waiting(plain, monkeypatch):
    from wx_training.stream import stream as module

    clock = iter([0, 50, 59, 60, 67, 70])  # Into and out of each `next`. The first is start-up.
    monkeypatch.setattr(module, "perf_counter", lambda: next(clock))
    with Stream(plain[1], backend="numpy") as stream:
        list(itertools.islice(stream, 3))
    assert stream.wait_share == (1 + 3) / 20
