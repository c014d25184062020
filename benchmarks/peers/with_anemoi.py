"""anemoi-datasets over its own Zarr layout, uncompressed."""

from anemoi.datasets import open_dataset

from benchmarks.peers.common import Peer


class Contender(Peer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.dataset = open_dataset(str(self.folder / "anemoi.zarr"))

    def read(self, start, outs):
        steps = slice(start, start + len(outs))
        if self.channels is None:
            window = self.dataset[steps]
        else:  # `select=` would read every variable and then drop the others.
            window = self.dataset.data.oindex[steps, self.channels]
        return window.reshape(len(outs), *self.frame_shape)
