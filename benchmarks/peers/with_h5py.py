"""h5py on threads, reading straight into pooled buffers."""

import h5py

from benchmarks.peers.common import Peer


class Contender(Peer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.fields = h5py.File(self.folder / "fields.h5")["fields"]

    def read(self, start, outs):
        for step, out in enumerate(outs, start):
            if self.channels is None:
                self.fields.read_direct(out, step)
            else:
                for place, channel in enumerate(self.channels):
                    self.fields.read_direct(out[place], (step, channel))
        return outs
