"""DALI on the CPU in the manner of Modulus: worker processes read HDF5, and DALI normalizes."""

from contextlib import suppress

import h5py
import numpy as np
from nvidia import dali

from benchmarks.peers.common import Peer


class Windows:
    def __init__(self, path, starts, chosen):
        self.path, self.starts, self.chosen, self.fields = path, starts.ravel(), chosen, None

    def __call__(self, sample):
        if sample.idx_in_epoch >= len(self.starts) or (
            sample.epoch_idx == 0 and sample.iteration > 5
        ):
            raise StopIteration
        if self.fields is None:
            self.fields = h5py.File(self.path)["fields"]
        start = self.starts[sample.idx_in_epoch]
        return [self.fields[step, self.chosen][None] for step in (start, start + 1)]


class Contender(Peer):
    def batches(self, starts, threads):
        """The first epoch is short and untimed: it starts the workers and sizes their buffers."""
        pipeline = dali.Pipeline(
            self.batch_size,
            num_threads=2,
            device_id=None,
            prefetch_queue_depth=2,
            py_num_workers=threads,
            py_start_method="spawn",
        )
        with pipeline:
            source = Windows(self.folder / "fields.h5", starts, self.chosen)
            pair = dali.fn.external_source(source, num_outputs=2, parallel=True, batch=False)
            mean, std = self.mean[None], self.std[None]
            pipeline.set_outputs(*(dali.fn.normalize(x, mean=mean, stddev=std) for x in pair))
        pipeline.build()
        with suppress(StopIteration):
            while True:
                pipeline.run()
        return self._run(pipeline, len(starts))

    def _run(self, pipeline, count):
        import jax

        pipeline.reset()
        for _ in range(count):
            # No copy is made, though DALI will reuse this memory: the case most in its favour.
            yield jax.device_put([np.asarray(each.as_tensor()) for each in pipeline.run()])
