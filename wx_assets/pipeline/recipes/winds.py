"""Which way the x axis of a rotated or projected grid points, to turn winds to east and north."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.protocol import AlongGrid
from wx_catalog.grids.sphere import unit_vectors


def direction_of_x(
    source_slice: SourceSlice, along_grid: AlongGrid
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The cosine and the sine of the angle from east to x, anticlockwise, on the slice's grid.

    It follows from the coordinates by centred differences, so it needs no projection. Weather
    models' projections keep angles, so y lies a right angle further on.
    """
    piece = source_slice.piece
    points = unit_vectors(piece.lat, piece.lon)
    edge_order: Literal[1, 2] = 2 if points.shape[along_grid.x_axis] > 2 else 1
    along_x = np.gradient(points, axis=along_grid.x_axis, edge_order=edge_order)
    if not along_grid.x_rises:
        along_x = -along_x

    east = unit_vectors(np.zeros_like(piece.lat), piece.lon + 90)
    north = np.cross(points, east)
    angle = np.arctan2((along_x * north).sum(-1), (along_x * east).sum(-1))
    angle = angle[np.ix_(source_slice.subset.rows, source_slice.subset.columns)]
    return np.cos(angle).astype(np.float32), np.sin(angle).astype(np.float32)
