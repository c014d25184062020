"""Interpreting arrays that follow the CF conventions, whether NetCDF or Zarr holds them.

A reader wraps its arrays as in `arrays`, has `describe` turn them into pieces, and reads those
through `slicing`. The other modules each settle one part of a variable's description:

- `coordinate_types`: which axis is time, level, latitude and so on;
- `horizontal`: the grid, with `projections` for a map's x and y, and `point_grids` for points;
- `vectors`: whether a wind is relative to that grid;
- `valid_times` and `time_units`: the time of each value;
- `time_steps`: which times are preliminary, only padding, or the ends of accumulations;
- `levels`: the channels;
- `fixed_axes`: the entry to take of every other axis, such as an ensemble member.
"""
