"""A plain JAX loop that can be killed and started again: python jax_loop.py CATALOG DATASET STEPS

It fits each channel's next value as a linear function of all channels at that point.
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp

from wx_training import Stream, open_dataset

CHECKPOINT = Path("jax-loop.json")

catalog, name, steps = sys.argv[1:]
ds = open_dataset(catalog, name, run="jax-loop")  # The same version after a restart.
area = jnp.asarray(ds.area_weights)


def loss(weights, inputs, targets):
    """Return the area-weighted squared error. A batch is (batch, time, channel, lat, lon)."""
    forecast = jnp.einsum("oc,btcyx->btoyx", weights, inputs)
    return jnp.mean(area * (forecast - targets) ** 2)


@jax.jit
def update(weights, inputs, targets):
    """Take one step of gradient descent, and return the new weights and the loss."""
    value, gradient = jax.value_and_grad(loss)(weights, inputs, targets)
    return weights - 0.1 * gradient, value


def save(step, weights, stream):
    """Save the stream's position with the weights, so that a restart gets the very next batch."""
    state = {"step": step, "weights": weights.tolist(), "stream": stream.state_dict()}
    partial = CHECKPOINT.with_suffix(".part")
    partial.write_text(json.dumps(state))
    partial.replace(CHECKPOINT)  # In one step, so that a kill never leaves half a file.


with Stream(ds, "train", batch_size=16, seed=0) as stream:
    step = 0
    weights = jnp.eye(len(ds.channels))
    if CHECKPOINT.exists():
        state = json.loads(CHECKPOINT.read_text())
        step = state["step"]
        weights = jnp.array(state["weights"])
        stream.load_state_dict(state["stream"])
    while step < int(steps):
        batch = next(stream)
        weights, value = update(weights, batch.inputs, batch.targets)
        step += 1
        if step % 10 == 0:
            save(step, weights, stream)
            print(f"step {step}: loss {value:.6f}")
