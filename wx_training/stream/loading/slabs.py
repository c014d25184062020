"""Other names for `BatchPart` and `Frames`."""

from wx_training.stream.loading.batch import BatchPart as Slab
from wx_training.stream.sampling.windows import Frames

__all__ = ["Frames", "Slab"]
