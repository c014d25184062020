"""The graph network's edges and gradient, and training, scores and forecasts on a point grid."""

import equinox as eqx
import jax
import numpy as np
import pyproj
import pytest
import xarray as xr
from archives import Site
from point_archives import built_on_points, point_weather, scattered
from runs import Recorder, logged, run

from wx_catalog.grids.grid import PointGrid
from wx_catalog.settings.training import TrainingSettings
from wx_training import WxError
from wx_training.evaluate.evaluation import evaluate
from wx_training.evaluate.predict import predict
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.train.forecaster import Forecaster
from wx_training.train.geometry import Geometry
from wx_training.train.graph_network import Edges, gather_messages
from wx_training.train.run import StoppedError

TRUTH = point_weather(channels="ab")
TRUTH[:, 1, :5] = np.nan
AREAS = np.random.default_rng(0).uniform(1, 9, 60)
GRAPH = {"model": None, "model_options": {"width": 4, "depth": 1, "neighbours": 3}, "devices": 2}


class NeighbourMean(eqx.Module):
    """A user's own graph model."""

    gain: jax.Array
    neighbours: np.ndarray

    def __init__(self, inputs, outputs, grid, periodic, key, geometry, k=2):
        self.gain = jax.numpy.ones((outputs, *grid))
        self.neighbours = geometry.neighbours(k)

    def __call__(self, features, key=None):
        return self.gain * features[: len(self.gain), self.neighbours].mean(-1)


def with_its_own_geometry(inputs, outputs, grid, periodic, key, geometry="flat"):
    assert geometry == "flat"
    rows, columns = grid
    return jax.numpy.zeros((rows, columns))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("graph"))
    ds = built_on_points(site, TRUTH, AREAS)
    return site, ds, run(site, "whole", steps=6, **GRAPH)


def test_offsets_are_the_great_circles_bearing_and_length_over_the_poles_too():
    lat, lon = scattered(40)
    geometry = Geometry(PointGrid(np.append(lat, 89.0), np.append(lon - 180, 7.0)))
    neighbours = geometry.neighbours(4)
    own = np.broadcast_to(np.arange(41)[:, None], neighbours.shape)
    lat, lon = geometry.lat, geometry.lon
    sphere = pyproj.Geod(a=6371, b=6371)
    bearing, _, km = sphere.inv(lon[own], lat[own], lon[neighbours], lat[neighbours])
    expected = np.stack([km * np.sin(np.deg2rad(bearing)), km * np.cos(np.deg2rad(bearing))], -1)
    np.testing.assert_allclose(geometry.offsets(neighbours), expected, atol=1e-6)


@pytest.mark.parametrize("count", [1, 30])
def test_messages_and_their_gradient_are_products_with_the_edges_matrix(count):
    random = np.random.default_rng(0)
    lat, lon = random.integers(40, 46, (2, count)).astype(float)  # Some share a place.
    edges = Edges(Geometry(PointGrid(lat, lon, are_stations=True)), neighbours=3)
    matrix = np.einsum("pkf,pkq->pfq", edges.features, np.eye(count)[edges.senders])
    states = random.standard_normal((count, 2), np.float32)
    direction = random.standard_normal((count, 3, 2), np.float32)

    def both_ways(states):
        messages, backwards = jax.vjp(lambda states: gather_messages(edges, states), states)
        return messages, *backwards(jax.numpy.asarray(direction))

    assert "scatter" not in str(jax.make_jaxpr(both_ways)(states))
    messages, gradient = jax.jit(both_ways)(states)
    np.testing.assert_allclose(messages, matrix @ states, atol=1e-5, equal_nan=False)
    np.testing.assert_allclose(gradient, np.einsum("pfq,pfw->qw", matrix, direction), atol=1e-5)


def test_a_run_on_two_devices_resumes_bit_for_bit(trained):
    site, _, whole = trained
    with pytest.raises(StoppedError, match="at step 3"):
        run(site, "broken", Recorder(stop_after=3), steps=6, **GRAPH)
    assert run(site, "broken", steps=6, **GRAPH)["params_hash"] == whole["params_hash"]
    assert logged(site, "broken").equals(logged(site, "whole"))


def test_scores_go_by_area_and_a_forecast_is_written_on_points(trained, tmp_path):
    site, ds, _ = trained
    scores = evaluate(site.folder, "whole", Recorder(), lead_hours=6)["scores"]
    rmse = {(row["forecast"], row["channel"]): row["rmse"] for row in scores}
    changes = TRUTH.astype(np.float64).diff("time")[1:]
    squares = (changes**2).weighted(xr.DataArray(AREAS, dims="point")).mean(("time", "point"))
    np.testing.assert_allclose([rmse["persistence", name] for name in "ab"], squares**0.5, 1e-5)
    assert rmse["model", "a"] < rmse["persistence", "a"]

    model = TrainedModel(site.folder, "whole", "last", print)
    predict(model, ds, None, 12, tmp_path / "forecast.nc")
    forecast = xr.load_dataset(tmp_path / "forecast.nc")
    assert forecast.b.sizes == {"time": 2, "point": 60}
    np.testing.assert_array_equal(forecast.b.lon, TRUTH.lon)
    np.testing.assert_allclose(forecast.b[0], TRUTH[-1, 1], atol=3)


def test_a_model_that_asks_for_the_geometry_gets_it(trained):
    _, ds, _ = trained
    settings = TrainingSettings(model="test_graph_network:NeighbourMean", history=1, forcings=[])
    forecaster = Forecaster(ds, settings)
    state = np.random.default_rng(0).standard_normal((2, 60), np.float32)
    history = forecaster.as_rows(state[None])
    stepped = jax.jit(forecaster.step)(forecaster.params, history, None, history[0])
    scale = (ds.stats["diff_std"][0] / ds.stats["std"]).values[:, None]
    neighbours = Geometry(PointGrid(ds.lat, ds.lon)).neighbours(2)
    expected = state + scale * state[:, neighbours].mean(-1)
    np.testing.assert_allclose(stepped[:, 0], expected, atol=1e-5)


def test_a_model_for_rows_and_columns_works_there_and_is_explained_on_points(trained, plain):
    settings = TrainingSettings(model="test_graph_network:with_its_own_geometry")
    assert Forecaster(plain[1], settings).params.shape == (8, 12)
    with pytest.raises(ValueError, match=r"no rows and columns: a model gets `grid=\(60,\)`"):
        Forecaster(trained[1], settings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rim": 1}, "`training.rim` counts rows and columns"),
        ({"model_options": {"neighbours": 0}}, "`model_options.neighbours` is 0"),
    ],
)
def test_settings_without_meaning_are_refused(trained, options, message):
    with pytest.raises(WxError, match=message):
        Forecaster(trained[1], TrainingSettings(**options))
