"""What a network sees and what the loss counts, against NumPy."""

import equinox as eqx
import jax
import numpy as np
import pytest
import xarray as xr
from archives import Site, weather, write_netcdf

from wx_catalog.settings.training import TrainingSettings
from wx_training import Stream, WxError
from wx_training.train.forecaster import Forecaster
from wx_training.train.network import Network


class Constant(eqx.Module):
    """Gives 0.5 everywhere, and keeps what it saw."""

    value: jax.Array
    seen = []

    def __init__(self, inputs, outputs, grid, periodic, key):
        self.value = jax.numpy.full((outputs, *grid), 0.5)

    def __call__(self, features, key=None):
        jax.debug.callback(lambda values: self.seen.append(np.asarray(values)), features)
        return self.value


@pytest.fixture(scope="module")
def regional(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("regional"))
    data = weather(channels=["state", "given", "made", "soil"], shape=(7, 9))
    data = data.assign_coords(lat=np.arange(60, 53, -1), lon=np.arange(9))
    data[:, 3] = np.arange(9) % 2 + 5
    data[:, 0, 3, 3] = np.nan
    fields = data.to_dataset("channel")
    fields["height"] = xr.ones_like(data[0, 0].drop_vars(["time", "channel"])) * data.lon
    write_netcdf(site.data / "all.nc", fields)
    return site.built(stats={"normalize": {"soil": "categorical"}})


def test_features_feedback_and_loss(regional):
    ds = regional
    options = {"input_only": ["given"], "output_only": ["made"], "rim": 1}
    settings = TrainingSettings(
        model="test_forecaster:Constant", channel_weights={"made": 3}, **options
    )
    stream = Stream(
        ds,
        batch_size=1,
        history=2,
        num_steps=2,
        forcings=settings.forcings,
        fill_nan=np.nan,
        backend="numpy",
    )
    batch = next(stream)
    forecaster = Forecaster(ds, settings)
    inputs, targets, forcings = batch.inputs[0], batch.targets[0], batch.forcings[0]
    total, weight = jax.jit(forecaster.loss_sums)(forecaster.params, inputs, targets, forcings)
    jax.effects_barrier()
    scale = (ds.stats["diff_std"][0] / ds.stats["std"]).values[:2, None, None]
    height = np.broadcast_to((np.arange(9) - 4) / np.arange(9).std(), (1, 7, 9))
    soil = [inputs[1, 3] == number for number in range(3)]
    expected = [inputs[1, :2], (inputs[1, :2] - inputs[0, :2]) / scale, soil, forcings[2], height]
    first, second = Constant.seen[-2:]
    np.testing.assert_allclose(first, np.nan_to_num(np.concatenate(expected)), atol=1e-5)
    fed_back = targets[0, :2].copy()  # The truth on the rim, and all of the input-only channel.
    fed_back[0, 1:-1, 1:-1] = inputs[1, 0, 1:-1, 1:-1] + 0.5 * scale[0]
    np.testing.assert_allclose(second[:2], np.nan_to_num(fed_back), atol=1e-6)
    area, squares, weights = ds.area_weights[1:-1, 1:-1], 0, 0
    for lead, target in enumerate(targets[..., 1:-1, 1:-1], 1):
        of_state = (inputs[1, 0, 1:-1, 1:-1] - target[0]) / scale[0] + 0.5 * lead
        squares += (
            np.nansum(area * of_state**2) + 3 * (area * (0.5 - target[2]) ** 2).sum()
        ) / lead
        weights += area[~np.isnan(of_state)].sum() + 3 * area.sum()
    np.testing.assert_allclose([total, weight], [squares, weights], 1e-5)


def test_by_default_no_truth_reaches_a_forecast(plain):
    forecaster = Forecaster(plain[1], TrainingSettings(model="test_forecaster:Constant"))
    history, forcings = np.ones((2, 3, 8, 12), np.float32), np.ones((5, 8, 12), np.float32)
    state = jax.jit(forecaster.step)(forecaster.params, history, forcings, np.nan * history[0])
    assert np.isfinite(state).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rim": 4}, "leaves nothing of 7x9"),
        ({"input_only": ["giving"]}, "`training.input_only` .* Did you mean 'given'"),
        ({"channel_weights": {"x": 1}}, "`training.channel_weights` does not fit"),
        ({"output_only": ["soil"]}, "Categorical channels are input-only"),
    ],
)
def test_settings_that_do_not_fit(regional, options, message):
    with pytest.raises(WxError, match=message):
        Forecaster(regional, TrainingSettings(**options))


@pytest.mark.parametrize(("width", "periodic"), [(12, True), (11, True), (12, False)])
def test_the_network_is_periodic_where_the_grid_is(width, periodic):
    random = np.random.default_rng(0)

    def random_like(array):
        return random.normal(0, 0.1, array.shape).astype(np.float32)

    shapes = eqx.filter_eval_shape(Network, 3, 2, (7, width), periodic, jax.random.key(0), 8, 3)
    network = jax.tree.map(random_like, shapes)
    network = eqx.tree_at(lambda network: network.position, network, 0 * network.position)
    apply = jax.jit(Network.__call__)
    features = random.standard_normal((3, 7, width), np.float32)
    turned_before = apply(network, np.roll(features, 4, -1))
    turned_after = np.roll(apply(network, features), 4, -1)
    assert np.allclose(turned_before, turned_after, atol=1e-4) == periodic
