"""DALI on the CPU in the manner of Modulus: worker processes read HDF5, and DALI normalizes."""

from contextlib import suppress

import h5py
import numpy as np
from nvidia import dali

from benchmarks.peers.common import Peer
from benchmarks.peers.forcings import FORCINGS


class Windows:
    def __init__(self, path, starts, chosen, history, forcings):
        self.path, self.starts, self.chosen, self.fields = path, starts.ravel(), chosen, None
        self.history, self.forcings = history, forcings

    def __call__(self, sample):
        if sample.idx_in_epoch >= len(self.starts) or (
            sample.epoch_idx == 0 and sample.iteration > 5
        ):
            raise StopIteration
        if self.fields is None:
            self.fields = h5py.File(self.path)["fields"]
        start = self.starts[sample.idx_in_epoch]
        end = start + self.history
        arrays = [self.fields[start:end, self.chosen], self.fields[end, self.chosen][None]]
        if self.forcings:
            arrays[1] -= arrays[0][-1:]
            shape = (self.history + 1, len(FORCINGS), *self.fields.shape[2:])
            arrays.append(self.forcings.fill(start, np.empty(shape, np.float32)))
        return arrays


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
            forcings = self.forcings if self.realistic else None
            source = Windows(self.folder / "fields.h5", starts, self.chosen, self.history, forcings)
            inputs, targets, *others = dali.fn.external_source(
                source, num_outputs=3 if forcings else 2, parallel=True, batch=False
            )
            states = {"mean": self.mean[None], "stddev": self.std[None]}
            changes = {"mean": 0 * self.mean[None], "stddev": self.change_std[None]}
            pipeline.set_outputs(
                dali.fn.normalize(inputs, **states),
                dali.fn.normalize(targets, **(changes if self.realistic else states)),
                *others,
            )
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
