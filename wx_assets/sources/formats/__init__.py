"""Readers for the source formats that are one file: NetCDF, yearly HDF5, GRIB, and zips of them.

To add a format:

1. Write one class in a new module here, with the two methods of `Source`: `describe` lists the
   variables of a file, and `read` decodes a part of one. `yearly.py` is an example.
2. Add one entry to `FORMATS` in `detect.py`, which says how to recognize such a file and open it.
   Name it in the refusal of unknown files there, and its suffix among those of data in
   `model/ignore.py`, which also lists the suffixes that are skipped.
3. Add a layout to `LAYOUTS` in `tests/assets/sources/test_contract.py`.

A format that only wraps other files, as zip does, needs a `Container` in place of a `Source`:
see `container.py`. Formats that are a whole folder, such as Zarr, are in `sources/stores`. A
user's own format needs no change here: see `custom.py`.
"""
