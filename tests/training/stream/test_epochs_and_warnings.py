"""Looping over epochs, and keywords that match nothing or have no effect."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from wx_training import Stream, WxError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def opened(plain):
    return lambda **options: Stream(plain[1], **{"batch_size": 16, "backend": "numpy"} | options)


def starts(batches):
    return [batch.times[:, 0].tolist() for batch in batches]


def test_a_second_loop_over_a_finite_stream_warns(opened):
    with opened(passes=1) as stream:
        assert len(starts(stream)) == 3
        with pytest.warns(UserWarning, match=r"has run out.*stream\.epoch\(\)"):
            assert starts(stream) == []


@pytest.mark.parametrize("passes", [None, 1, 2])
def test_epochs_are_the_passes_of_an_endless_stream_and_resume(opened, passes):
    with opened() as endless, opened(passes=passes) as stream, opened(passes=passes) as resumed:
        for _ in range(3):
            assert starts(stream.epoch()) == starts(islice(endless, 3))
        next(stream.epoch())
        resumed.load_state_dict(stream.state_dict())
        assert starts(resumed.epoch()) == starts(islice(endless, 1, 3))
        assert starts(resumed.epoch()) == starts(islice(endless, 3))
        assert resumed.samples_seen == endless.samples_seen


@pytest.mark.parametrize("batch_size", [16, 64])
def test_each_padded_epoch_holds_every_window_once(opened, batch_size):
    with opened(batch_size=batch_size, passes=1, drop_last=False) as stream:
        for _ in range(3):
            times = np.concatenate([batch.times[batch.mask, 0] for batch in stream.epoch()])
            np.testing.assert_array_equal(np.sort(times), stream.window_times)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_hours": [0, 6, 15]}, r"starts at the hours \[15\]"),
        ({"samples_per_year": 100}, "no year of split 'train' has more than 32"),
        ({"num_steps": 0, "differences": True}, "`differences` has no effect"),
        ({"num_steps": 0, "target_channels": "a"}, "`target_channels` has no effect"),
        ({"num_steps": 0, "stride": 2}, "`stride` has no effect"),
        ({"device_prefetch": 5}, "Raise `prefetch_batches`"),
        ({"device_prefetch": 1}, "`device_prefetch` has no effect"),
    ],
)
def test_a_keyword_without_effect_warns(opened, options, message):
    with pytest.warns(UserWarning, match=message):
        opened(**options)


def test_an_event_outside_the_split_warns(site, plain):
    splits = {"train": [None, "2001-12-31"], "val": ["2002-01-01", None]}
    ds = site.built(plain[2], splits=splits)
    with pytest.warns(UserWarning, match="No window of split 'train' touches .*episode-2002-01"):
        Stream(ds, batch_size=1, backend="numpy", events={"episode-2002-01": 5})


def test_weights_that_are_labelled_in_another_order_warn(opened):
    weights = pd.Series(np.arange(1, 60), opened().window_times)
    opened(weights=weights)
    opened(weights=weights.tolist())
    with pytest.warns(UserWarning, match="labelled with other times"):
        opened(weights=weights[::-1])


def test_a_set_has_one_order_in_every_process(opened):
    assert opened(channels={"c", "a", "b"}).channels == ("a", "b", "c")


def test_arrays_unlike_a_batch_are_not_denormalized(opened):
    with opened(differences=True) as stream:
        batch = next(stream)
    with pytest.raises(WxError, match="like `batch.inputs`"):
        stream.denormalize_targets(batch.targets, batch.inputs[:, :, :2])
    dims = ("batch", "lead", "channel", "lat", "lon")
    labelled = xr.DataArray(batch.targets, {"channel": list("cba")}, dims)
    with pytest.raises(WxError, match="has the channels c, b, a"):
        stream.denormalize_targets(labelled)
