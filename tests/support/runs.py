"""Small trainings in this process.

Compiling takes most of their time, and a dataset's statistics and the learning rate are compiled
in. So share those between tests, and train `LINEAR` unless the reference network is the point.
"""

import numpy as np
import pandas as pd
from archives import weather

from wx_catalog.settings.training import TrainingSettings
from wx_training.train.monitor import TrainingMonitor
from wx_training.train.run import train

TINY = {"batch_size": 4, "model_options": {"width": 4, "depth": 1}}  # The reference network.
LINEAR = {"batch_size": 4, "model": "linear_model:Linear", "model_options": {}}
SMALL = LINEAR | {"checkpoint_every": 4, "devices": 1, "rollout": 1, "decay_steps": 40}


class Recorder(TrainingMonitor):
    """Keeps the warnings, and asks for a stop once `stop_after` steps are done."""

    def __init__(self, stop_after=None):
        super().__init__()
        self.warnings = []
        self._steps_done = -1  # A training also asks before its first step.
        self._stop_after = stop_after

    def warn(self, message):
        self.warnings.append(message)

    def should_stop(self):
        self._steps_done += 1
        return self._steps_done == self._stop_after


def masked_weather(steps=60):
    """Random fields, with a corner of the second channel always missing."""
    data = weather(steps=steps)
    data[:, 1, :2, :3] = np.nan
    return data


def run(site, name, monitor=None, version=None, overrides=None, **settings):
    """Train the run `name`, with `SMALL` for the settings that are not given."""
    chosen = TrainingSettings(**SMALL | settings)
    return train(site.folder, name, chosen, monitor or Recorder(), version, overrides)


def logged(site, name):
    """Read a run's metrics.csv."""
    return pd.read_csv(site.home / "runs" / name / "metrics.csv")
