"""A plain JAX loop that can be killed and started again: python jax_loop.py CATALOG DATASET STEPS

It fits each channel's next value as a linear function of all channels at that point.
"""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp

from wx_training import Stream, open_dataset

catalog, name, steps = sys.argv[1:]
ds = open_dataset(catalog, name, run="jax-loop")  # The same version after a restart.
area = jnp.asarray(ds.area_weights)


def loss(weights, inputs, targets):
    forecast = jnp.einsum("oc,btcyx->btoyx", weights, inputs)
    return jnp.mean(area * (forecast - targets) ** 2)


@jax.jit
def update(weights, inputs, targets):
    value, gradient = jax.value_and_grad(loss)(weights, inputs, targets)
    return weights - 0.1 * gradient, value


saved = Path("jax-loop.json")
with Stream(ds, "train", batch_size=16, seed=0) as stream:
    step, weights = 0, jnp.eye(len(ds.channels))
    if saved.exists():
        state = json.loads(saved.read_text())
        step, weights = state["step"], jnp.array(state["weights"])
        stream.load_state_dict(state["stream"])
    while step < int(steps):
        batch = next(stream)
        weights, value = update(weights, batch.inputs, batch.targets)
        step += 1
        if step % 10 == 0:
            state = {"step": step, "weights": weights.tolist(), "stream": stream.state_dict()}
            saved.with_suffix(".part").write_text(json.dumps(state))
            saved.with_suffix(".part").replace(saved)
            print(f"step {step}: loss {value:.6f}")
