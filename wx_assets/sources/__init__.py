"""File formats behind one protocol. Nothing after this package knows a format.

The names here are for a reader of your own: see docs/sources.md.
"""

from wx_assets.sources.model.protocol import Box, Contents, Piece, Source

__all__ = ["Box", "Contents", "Piece", "Source"]
