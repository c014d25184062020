"""Reading weather files: every format behind one `Source` protocol, so no other code knows one.

`discover` finds a dataset's files, and `model.protocol` says what a reader must offer. The readers
are in `formats` (single files) and `stores` (Zarr and other catalogs). Those of NetCDF and Zarr
share `cf`, which interprets the CF conventions.

The names here are public, for a reader of your own: see docs/how-to/own-reader.md.
"""

from wx_assets.sources.model.protocol import Box, Contents, Piece, Points, Source

__all__ = ["Box", "Contents", "Piece", "Points", "Source"]
