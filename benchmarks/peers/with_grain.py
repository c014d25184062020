"""Grain over TensorStore and uncompressed Zarr."""

import grain
import tensorstore

from benchmarks.peers.common import Peer


class Contender(Peer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        place = {"driver": "file", "path": str(self.folder / "plain.zarr" / "fields")}
        self.fields = tensorstore.open({"driver": "zarr3", "kvstore": place}).result()
        self.fields = self.fields[:, self.chosen]

    def load(self, starts):
        """Asks for all of a batch's frames at once, which is how TensorStore is fastest."""
        steps = range(self.history + 1)
        reads = {at: [self.fields[at + step].read() for step in steps] for at in starts.tolist()}
        return self.assemble(starts, lambda start, _: [read.result() for read in reads[start]])

    def batches(self, starts, threads):
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads + 1)
        dataset = grain.MapDataset.source(list(starts)).map(self.load).to_iter_dataset(options)
        iterator = iter(dataset)
        try:
            yield from iterator
        finally:
            iterator.close()
