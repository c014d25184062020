"""What the fork server of `forking.py` loads once, and every trainer would load again."""

import gc

import matplotlib.figure  # noqa: F401
import numba

import wx_training.evaluate.evaluation
import wx_training.stream.loading.loader
import wx_training.train.run  # noqa: F401

numba.njit(lambda: 0)()  # Numba sets itself up on first use.
gc.freeze()
