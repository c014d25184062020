"""The reference network of a point grid: messages between nearest neighbours, then a small MLP.

Each edge has three features, from its direction and its length. A layer sums the neighbours' states
once with each feature as the weight, which is like their mean and their slopes to the east and the
north, and mixes the sums with the point's own state. So no layer runs on the edges themselves,
which would cost several times as much.

Checkpoints name arrays by their place in the tree, so the names of the fields that hold weights
are part of the format.
"""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_training.train.geometry import Geometry
from wx_training.train.network import Dense, check_size_option

_EDGE_FEATURES = 3
_POSITION_FEATURES = 4
_MIN_POINT_FEATURES = 16


class Edges:
    """The edges from each point's nearest neighbours, by receiver and again by sender.

    Attributes:
        senders: (point, k), the points that each receives from.
        features: (point, k, feature), of those edges.
        receivers: (point, most), the points that each sends to. Some are padding.
        features_by_sender: (point, most, feature), which is zero for the padding.
    """

    def __init__(self, geometry: Geometry, neighbours: int) -> None:
        count = len(geometry.lat)
        if count > 1:
            self.senders = geometry.neighbours(min(neighbours, count - 1)).astype(np.int32)
        else:
            self.senders = np.zeros((1, 1), np.int32)  # A single station hears itself.
        self.features = _edge_features(geometry.offsets(self.senders))

        edges = np.argsort(self.senders, axis=None, kind="stable")
        receiver, rank = np.unravel_index(edges, self.senders.shape)
        sender = self.senders[receiver, rank]
        slot = np.arange(len(edges)) - np.searchsorted(sender, sender)
        self.receivers = np.zeros((count, slot.max() + 1), np.int32)
        self.receivers[sender, slot] = receiver
        self.features_by_sender = np.zeros((*self.receivers.shape, _EDGE_FEATURES), np.float32)
        self.features_by_sender[sender, slot] = self.features[receiver, rank]


def _edge_features(offsets: NDArray[np.float64]) -> NDArray[np.float32]:
    """Closeness, and closeness times the way east and north, in units of the points' spacing."""
    distances = np.linalg.norm(offsets, axis=-1, keepdims=True)
    spacing = np.maximum(distances.mean(1, keepdims=True), 1e-3)  # Stations may share a place.
    closeness = np.exp(-((distances / spacing) ** 2))
    closeness /= closeness.sum(1, keepdims=True)
    towards = offsets / spacing
    # Measured from the neighbours' own centre, an even field has no slope at an edge of the grid.
    towards -= (closeness * towards).sum(1, keepdims=True)
    return np.concatenate([closeness, 2 * closeness * towards], -1).astype(np.float32)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def gather_messages(edges: Edges, states: jax.Array) -> jax.Array:
    """Sum the neighbours' `states` (point, width) by each edge feature: (point, feature, width).

    JAX's own gradient of this gather is a scatter, which is slow on a CPU, and on a GPU adds in
    any order. The one here is another gather, along the same edges backwards.
    """
    sums = []
    for feature in range(_EDGE_FEATURES):
        sums.append(_weighted_sum(states, edges.senders, edges.features[..., feature]))
    return jnp.stack(sums, axis=1)


def _gather_forwards(edges: Edges, states: jax.Array) -> tuple[jax.Array, None]:
    return gather_messages(edges, states), None


def _gather_backwards(edges: Edges, _saved: None, gradient: jax.Array) -> tuple[jax.Array]:
    total = jnp.zeros_like(gradient[:, 0])
    for feature in range(_EDGE_FEATURES):
        weights = edges.features_by_sender[..., feature]
        total += _weighted_sum(gradient[:, feature], edges.receivers, weights)
    return (total,)


gather_messages.defvjp(_gather_forwards, _gather_backwards)


def _weighted_sum(
    values: jax.Array, others: NDArray[np.int32], weights: NDArray[np.float32]
) -> jax.Array:
    """For each point, the sum of the `values` (point, width) at its `others` (point, k).

    Written term by term, it compiles to one pass that never holds a copy for each edge.
    """
    total = jnp.zeros_like(values)
    for points, weight in zip(others.T, weights.T, strict=True):
        gathered = values.at[points].get(mode="promise_in_bounds")
        total += weight[:, None].astype(values.dtype) * gathered
    return total


class GraphNetwork(eqx.Module):
    """The default model on a point grid. It maps (inputs, point) to (outputs, point).

    `width` is the number of features at each point, and `depth` the number of rounds of messages
    from its nearest `neighbours`.
    """

    position: jax.Array  # Learned features of each point.
    encode: Dense
    layers: list[Dense]  # Each takes a point's state and the sums of its neighbours'.
    mix: Dense  # Joins the result with each point's own inputs.
    head: Dense
    edges: Edges

    def __init__(
        self,
        inputs: int,
        outputs: int,
        grid: tuple[int],
        periodic: bool,
        key: jax.Array,
        geometry: Geometry,
        width: int = 24,
        depth: int = 3,
        neighbours: int = 8,
    ) -> None:
        for name, value in (("width", width), ("depth", depth), ("neighbours", neighbours)):
            check_size_option(name, value)
        self.edges = Edges(geometry, neighbours)
        point_inputs = inputs + _POSITION_FEATURES
        point_features = max(_MIN_POINT_FEATURES, 2 * outputs)
        layer_inputs = (1 + _EDGE_FEATURES) * width
        keys = iter(jax.random.split(key, depth + 4))
        self.position = 0.1 * jax.random.normal(next(keys), (*grid, _POSITION_FEATURES))
        self.encode = Dense(point_inputs, width, next(keys))
        self.layers = [Dense(layer_inputs, width, next(keys), depth**-0.5) for _ in range(depth)]
        self.mix = Dense(point_inputs + width, point_features, next(keys))
        # With a last layer of zeros, training starts from persistence.
        self.head = Dense(width + point_features, outputs, next(keys), gain=0)

    def __call__(self, features: jax.Array, key: jax.Array | None = None) -> jax.Array:
        own = jnp.concatenate([features.T, self.position], -1)[None]  # One row, for `Dense`.
        states = self.encode(own)
        for layer in self.layers:
            active = jax.nn.silu(states)
            messages = gather_messages(self.edges, active[0]).reshape(*active.shape[:2], -1)
            states += layer(jnp.concatenate([active, messages], -1))
        mixed = jax.nn.silu(self.mix(jnp.concatenate([own, states], -1)))
        return self.head(jnp.concatenate([states, mixed], -1))[0].T
