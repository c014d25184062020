"""What a competent user would put around any reader. Imports nothing of wx."""

import mmap
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np


class Peer:
    """Gives (inputs, targets) for batches of window starts, normalized, as JAX arrays.

    A subclass supplies `read(start, outs)`, which fills or returns the window's two frames.
    """

    def __init__(self, folder, shape, batch_size, channels):
        self.folder, self.batch_size, self.channels = Path(folder), batch_size, channels
        self.chosen = slice(None) if channels is None else channels
        stats = np.load(self.folder / "stats.npz")
        self.mean = stats["mean"][self.chosen].astype(np.float32)[:, None, None]
        self.std = stats["std"][self.chosen].astype(np.float32)[:, None, None]
        self.inverse = 1 / self.std
        self.frame_shape = (len(self.mean), *shape[2:])
        self._free = deque()

    def buffer(self):
        """Aligned, so JAX takes it without a copy, and used again once JAX lets go."""
        shape = (self.batch_size, 1, *self.frame_shape)
        try:
            memory = self._free.pop()
        except IndexError:
            memory = mmap.mmap(-1, 4 * int(np.prod(shape)), flags=mmap.MAP_PRIVATE)
            with suppress(AttributeError, OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
        lease = np.frombuffer(memory, np.float32)
        weakref.finalize(lease, self._free.append, memory)
        return lease.reshape(shape)

    def normalize(self, frame, out):
        """A large frame goes a channel at a time, so that the second pass hits the cache."""
        for span in range(len(out)) if out[0].nbytes > 1 << 18 else [slice(None)]:
            np.subtract(frame[span], self.mean[span], out=out[span])
            out[span] *= self.inverse[span]

    def load(self, starts):
        import jax

        pair = self.buffer(), self.buffer()
        for row, start in enumerate(starts):
            outs = [array[row, 0] for array in pair]
            for frame, out in zip(self.read(int(start), outs), outs, strict=True):
                self.normalize(frame, out)
        return jax.device_put(pair)

    def batches(self, starts, threads):
        """Set up, and return an iterator that reads nothing until it is started."""
        ahead, pool = deque(), ThreadPoolExecutor(threads)
        try:
            for batch in starts:
                ahead.append(pool.submit(self.load, batch))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
