"""What a competent user would put around any reader. Imports nothing of wx."""

import mmap
import weakref
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.peers.forcings import FORCINGS, Forcings


class Peer:
    """Gives normalized inputs and targets for batches of window starts, as JAX arrays.

    A window is `history` inputs and one target. If `realistic`, the target is the scaled change
    from the last input, and there is a third array, of forcings. A subclass supplies
    `read(start, outs)`, which fills or returns the window's frames.
    """

    def __init__(self, folder, shape, batch_size, channels, history, realistic):
        self.folder, self.batch_size, self.channels = Path(folder), batch_size, channels
        self.history, self.realistic = history, realistic
        self.chosen = slice(None) if channels is None else channels
        stats = np.load(self.folder / "stats.npz")
        self.mean, self.std, self.change_std = (
            stats[name][self.chosen].astype(np.float32)[:, None, None]
            for name in ("mean", "std", "change_std")
        )
        self.inverse, self.change_inverse = 1 / self.std, 1 / self.change_std
        self.frame_shape = (len(self.mean), *shape[2:])
        self.forcings = Forcings(stats["times"], stats["lat"], stats["lon"])
        self._free = defaultdict(deque)

    def buffer(self, *shape):
        """Aligned, so JAX takes it without a copy, and used again once JAX lets go."""
        shape = (self.batch_size, *shape)
        try:
            memory = self._free[shape].pop()
        except IndexError:
            memory = mmap.mmap(-1, 4 * int(np.prod(shape)), flags=mmap.MAP_PRIVATE)
            with suppress(AttributeError, OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
        lease = np.frombuffer(memory, np.float32)
        weakref.finalize(lease, self._free[shape].append, memory)
        return lease.reshape(shape)

    def normalize(self, frames, outs):
        """Large frames go a channel at a time, so that each later pass hits the cache."""
        states = self.history if self.realistic else len(outs)
        for span in range(len(self.mean)) if outs[0][0].nbytes > 1 << 17 else [slice(None)]:
            if self.realistic:  # First, as the frames may be `outs` themselves.
                np.subtract(frames[-1][span], frames[-2][span], out=outs[-1][span])
                outs[-1][span] *= self.change_inverse[span]
            for step in range(states):
                np.subtract(frames[step][span], self.mean[span], out=outs[step][span])
                outs[step][span] *= self.inverse[span]

    def assemble(self, starts, read):
        """Make a batch from `read(start, outs)` of each window."""
        import jax

        arrays = [self.buffer(self.history, *self.frame_shape), self.buffer(1, *self.frame_shape)]
        if self.realistic:
            arrays.append(self.buffer(self.history + 1, len(FORCINGS), *self.frame_shape[1:]))
        for row, start in enumerate(starts.tolist()):
            outs = [*arrays[0][row], arrays[1][row, 0]]
            self.normalize(read(start, outs), outs)
            if self.realistic:
                self.forcings.fill(start, arrays[2][row])
        return jax.device_put(arrays)

    def load(self, starts):
        return self.assemble(starts, self.read)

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
