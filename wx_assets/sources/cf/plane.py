"""The refusal of unstructured grids, for the readers of other formats."""

from wx_assets.sources.cf.horizontal import UNSTRUCTURED

__all__ = ["UNSTRUCTURED"]
