"""Open a wx dataset and stream it. Needs neither Dagster nor the source files."""

from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.artifacts.opening import open_dataset
from wx_catalog.errors import WxError
from wx_training.stream.loading.batch import Batch
from wx_training.stream.sharding import shard_batch
from wx_training.stream.stream import Stream

__all__ = ["Batch", "Dataset", "Stream", "WxError", "open_dataset", "shard_batch"]
