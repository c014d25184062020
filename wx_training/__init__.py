"""Open a wx dataset and stream it. Needs neither Dagster nor the source files."""

from wx_training.artifacts.dataset import Dataset, open_dataset
from wx_training.errors import WxError
from wx_training.stream.batch import Batch
from wx_training.stream.stream import Stream
from wx_training.stream.trees import shard_batch

__all__ = ["Batch", "Dataset", "Stream", "WxError", "open_dataset", "shard_batch"]
