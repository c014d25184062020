"""Each way to normalize, in `Dataset` and in every reader, against NumPy in float64."""

import jax
import numpy as np
import pytest
from archives import Site, frames_at, weather

from wx_training import Stream, WxError

METHODS = {
    "range": "minmax",
    "tp": {"method": "log", "epsilon": 1e-4},
    "soil": {"method": "categorical", "top": 3},
    "raw": "none",
    "flat": "minmax",
}
NAMES = ["plain", *METHODS]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A dataset, its values, and those as they should be normalized."""
    data, random = weather(steps=50, channels=NAMES, shape=(6, 8)), np.random.default_rng(0)
    data[:, 2] = np.maximum(random.standard_normal(data[:, 2].shape), 0) ** 2 * 1e-3 - 1e-9
    data[:, 3] = random.choice([7, 2, 40, 5, 0], data[:, 3].shape, p=[0.4, 0.3, 0.2, 0.05, 0.05])
    data[:, 5], data[:, 1:4, 0, 0] = 3, np.nan
    stats = {"normalize": METHODS, "weighting": "none", "strides": [2]}
    ds = Site(tmp_path_factory.mktemp("mixed")).built(data, stats=stats)
    normal = data.astype(np.float64)
    plain, ranged, rain, soil, _, flat = normal.values.swapaxes(0, 1)
    rain[:] = np.sign(rain) * np.log1p(abs(rain) / 1e-4)
    for field in (plain, rain):
        field[:] = (field - np.nanmean(field)) / np.nanstd(field)
    ranged[:] = (ranged - np.nanmin(ranged)) / (np.nanmax(ranged) - np.nanmin(ranged))
    soil[:] = np.select([soil == 7, soil == 2, soil == 40, soil >= 0], [0, 1, 2, 3], np.nan)
    flat[:] = 0
    return ds, data, normal


def invertible(data):
    """The "other" class has no value to go back to."""
    return data.where((data.channel != "soil") | data.isin([7, 2, 40]))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_each_method_and_its_inverse(mixed, wrap):
    ds, data, normal = mixed
    found = wrap(ds.normalize)(data.values)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, normal, atol=2e-5)
    np.testing.assert_allclose(wrap(ds.denormalize)(found), invertible(data), 1e-5, 1e-10)
    subset = wrap(lambda x: ds.denormalize(x, ["tp", "range"]))(np.asarray(found)[:, [2, 1]])
    np.testing.assert_allclose(subset, data[:, [2, 1]], 1e-5, 1e-10)
    by_name = wrap(lambda x: ds.denormalize(x, "tp"))(found[0, 2, 1])
    np.testing.assert_allclose(by_name, data[0, 2, 1], 1e-5, 1e-10)


def test_a_vocabulary_counts_every_value(mixed):
    ds, data, _ = mixed
    table = ds.vocabulary("soil")
    assert (table["value"][:3].tolist(), table["class"].tolist()) == ([7, 2, 40], [0, 1, 2, 3, 3])
    assert table["count"].tolist() == [int((data[:, 3] == value).sum()) for value in table["value"]]
    with pytest.raises(WxError, match="'tp' is not categorical"):
        ds.vocabulary("tp")


@pytest.mark.parametrize("differences", [False, True])
def test_every_reader_gives_the_same_batch_and_it_inverts(mixed, differences):
    ds, data, normal = mixed
    targets = ["soil", "tp", "plain", "flat"]
    options = {"num_steps": 2, "stride": 2, "target_channels": targets, "fill_nan": -9}
    streams = [
        Stream(ds, "train", 8, reader=r, differences=differences, **options)
        for r in ("fused", "staged")
    ]
    batch, staged = map(next, streams)
    np.testing.assert_array_equal(staged.inputs, batch.inputs)
    np.testing.assert_array_equal(staged.targets, batch.targets)
    np.testing.assert_allclose(
        batch.inputs, frames_at(normal.fillna(-9), batch.times[:, :1]), atol=2e-5
    )
    expected = normal.sel(channel=targets)
    if differences:
        change = expected - expected.shift(time=2)
        scaled = change / change.std(("time", "lat", "lon")).where(lambda std: std > 0, 1)
        expected = scaled.where(expected.channel != "soil", expected)
    np.testing.assert_allclose(
        batch.targets, frames_at(expected.fillna(-9), batch.times[:, 1:]), atol=2e-5
    )
    physical = jax.jit(streams[0].denormalize_targets)(batch.targets, batch.inputs)
    truth = frames_at(invertible(data).sel(channel=targets), batch.times[:, 1:])
    np.testing.assert_allclose(physical[..., 1:, :], truth[..., 1:, :], 2e-5, 1e-9)


def test_differences_alone_give_physical_changes(mixed):
    ds, data, _ = mixed
    stream = Stream(
        ds, "train", 8, stride=2, channels=["raw"], target_channels=["plain"], differences=True
    )
    batch = next(stream)
    expected = np.diff(frames_at(data[:, :1], batch.times), axis=1)
    np.testing.assert_allclose(stream.denormalize_targets(batch.targets), expected, 1e-6)
    with pytest.raises(WxError, match="The inputs lack plain"):
        stream.denormalize_targets(batch.targets, batch.inputs)


@pytest.mark.parametrize(
    ("normalize", "message"),
    [
        ({"bb": "log"}, "names no channel 'bb'. Did you mean 'b'"),
        ({"a": "categorical"}, "'a' is set to be categorical, but .* holds fractions"),
        ({"a": {"method": "log", "top": 3}}, "`top` goes with `method: categorical` only"),
    ],
)
def test_a_method_that_cannot_be_is_an_error(site, normalize, message):
    with pytest.raises(WxError, match=message):
        site.built(weather(), stats={"normalize": normalize})
