"""Another name for `CurrentFrame`."""

from wx_training.stream.loading.prefetch import CurrentFrame as Cursor

__all__ = ["Cursor"]
