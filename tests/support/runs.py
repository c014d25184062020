"""Small trainings in this process."""

import numpy as np
import pandas as pd
from archives import weather

from wx_catalog.settings.training import TrainingSettings
from wx_training.train.listener import TrainingMonitor
from wx_training.train.run import train

TINY = {"batch_size": 4, "model_options": {"width": 4, "depth": 1}}
SMALL = TINY | {"checkpoint_every": 4, "devices": 1, "rollout": 1, "decay_steps": 40}


class Recorder(TrainingMonitor):
    def __init__(self, stop_after=None):
        super().__init__()
        self.warnings, self.asked, self.stop_after = [], 0, stop_after

    def warn(self, message):
        self.warnings.append(message)

    def should_stop(self):
        self.asked += 1
        return self.asked - 1 == self.stop_after


def masked_weather(steps=60):
    data = weather(steps=steps)
    data[:, 1, :2, :3] = np.nan
    return data


def run(site, name, listener=None, version=None, **settings):
    chosen = TrainingSettings(**SMALL | settings)
    return train(site.folder, name, chosen, listener or Recorder(), version)


def logged(site, name):
    return pd.read_csv(site.home / "runs" / name / "metrics.csv")
