"""Horizontal grids: their coordinates, cell areas and subsets."""
