"""A model and an optimizer of your own. Put this file beside wx.yaml, and set:

training:
  model: my_model:TwoLayers
  model_options: {width: 16}
  optimizer: my_model:momentum
"""

import equinox as eqx
import jax
import optax


class TwoLayers(eqx.Module):
    """wx passes the first five arguments, and then `model_options`."""

    first: eqx.nn.Conv2d
    dropout: eqx.nn.Dropout
    last: eqx.nn.Conv2d

    def __init__(self, inputs, outputs, grid, periodic, key, width=32):
        keys = jax.random.split(key)
        self.first = eqx.nn.Conv2d(inputs, width, 3, padding=1, key=keys[0])
        self.dropout = eqx.nn.Dropout(0.1)
        self.last = eqx.nn.Conv2d(width, outputs, 1, key=keys[1])

    def __call__(self, features, key=None):
        """(inputs, lat, lon) to (outputs, lat, lon). There is a key only in training."""
        hidden = jax.nn.gelu(self.first(features))
        return self.last(self.dropout(hidden, key=key, inference=key is None))


def momentum(learning_rate, decay=0.9):
    """wx passes the schedule of the rate, and then `optimizer_options`."""
    return optax.sgd(learning_rate, momentum=decay)
