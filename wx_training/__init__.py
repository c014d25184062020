"""Stream a wx dataset, and use and score models. Needs neither Dagster nor the source files."""

from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.artifacts.opening import open_dataset
from wx_catalog.errors import WxError
from wx_training.stream.loading.batch import Batch
from wx_training.stream.sharding import shard_batch
from wx_training.stream.stream import Stream
from wx_training.using import load_model, score

__all__ = [
    "Batch",
    "Dataset",
    "Stream",
    "WxError",
    "load_model",
    "open_dataset",
    "score",
    "shard_batch",
]
