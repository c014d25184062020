"""Horizontal grids: their coordinates, cell areas and subsets. Start at `grid.py`."""
