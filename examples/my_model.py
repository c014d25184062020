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
    """Two convolutions with dropout between them.

    wx passes the first five arguments: the numbers of input and output features, the grid's shape,
    whether it wraps around in longitude, and a random key. Then come the `model_options`.
    """

    first: eqx.nn.Conv2d
    dropout: eqx.nn.Dropout
    last: eqx.nn.Conv2d

    def __init__(self, inputs, outputs, grid, periodic, key, width=32):
        first_key, last_key = jax.random.split(key)
        self.first = eqx.nn.Conv2d(inputs, width, 3, padding=1, key=first_key)
        self.dropout = eqx.nn.Dropout(0.1)
        self.last = eqx.nn.Conv2d(width, outputs, 1, key=last_key)

    def __call__(self, features, key=None):
        """Map (inputs, lat, lon) to (outputs, lat, lon). There is a key only in training."""
        hidden = jax.nn.gelu(self.first(features))
        hidden = self.dropout(hidden, key=key, inference=key is None)
        return self.last(hidden)


def momentum(learning_rate, decay=0.9):
    """Make SGD with momentum. wx passes the rate's schedule, and then `optimizer_options`."""
    return optax.sgd(learning_rate, momentum=decay)
