"""Taking fields from one grid to another. Start at `methods.py`."""

from wx_catalog.regridding.coverage import covered_part
from wx_catalog.regridding.methods import METHODS, REVISION, make_regridding, weights_key
from wx_catalog.regridding.weights import Regridding

__all__ = ["METHODS", "REVISION", "Regridding", "covered_part", "make_regridding", "weights_key"]
