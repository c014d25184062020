"""A reader for a format of your own: here, NumPy's `.npz`.

Put this file beside wx.yaml, and name it there:

    source: {path: data, reader: "npz_reader:Npz"}
"""

import numpy as np

from wx_assets.sources import Contents, Piece


class Npz:
    """Reads a file with `fields` (time, channel, lat, lon) and an array for each of those axes."""

    def __init__(self, file):
        """`file` is open for reading bytes, and can seek. wx closes it."""
        self.arrays = np.load(file)

    def describe(self):
        """Say what the file holds: one piece, which is a set of channels on one grid and times."""
        channels = self.arrays["channel"].tolist()
        piece = Piece(
            name="fields",
            channels=channels,
            units=[""] * len(channels),
            times=self.arrays["time"],
            lat=self.arrays["lat"],
            lon=self.arrays["lon"],
        )
        return Contents(pieces=[piece])

    def read(self, piece, box, out):
        """Fill `out` with the part `box` of the piece that has the name `piece`."""
        out[...] = self.arrays[piece][box.steps, box.channels, box.rows, box.columns]
