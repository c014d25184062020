"""Grain over TensorStore, and xarray with Dask, reading plain Zarr from a server.

Run as a module, it prints the rate in bytes a second. It imports nothing of wx.
"""

import json
import sys
import time

import numpy as np

from benchmarks.peers import with_grain
from benchmarks.peers.common import Peer

SECONDS = 2.5


class Grain(with_grain.Contender):
    """`requests` is TensorStore's limit on those in flight, which is 32 unless it is raised."""

    def __init__(self, address, requests, *arguments):
        import tensorstore

        Peer.__init__(self, *arguments)
        place = {"driver": "http", "base_url": f"{address}/fields"}
        context = {"http_request_concurrency": {"limit": requests}}
        spec = {"driver": "zarr3", "kvstore": place, "context": context}
        self.fields = tensorstore.open(spec).result()


class Xarray(Peer):
    def __init__(self, address, requests, *arguments):
        import dask
        import xarray as xr
        import zarr

        super().__init__(*arguments)
        zarr.config.set({"async.concurrency": requests})
        dask.config.set(num_workers=requests)
        self.fields = xr.open_zarr(address, chunks={}, consolidated=True)["fields"]

    def load(self, starts):
        frames = self.fields.isel(time=np.concatenate([starts, starts + 1])).values
        pairs = zip(frames[: len(starts)], frames[len(starts) :], strict=True)
        windows = dict(zip(starts.tolist(), pairs, strict=True))
        return self.assemble(starts, lambda start, _: windows[start])


def rate(contender, starts, threads):
    """Timed as wx is, from the first request on, after a batch that warms it up."""
    contender.load(starts[-1])
    batches = contender.batches(starts, threads)
    started, total = time.perf_counter(), 0
    for number, pair in enumerate(batches, start=1):
        total += sum(array.block_until_ready().nbytes for array in pair)
        taken = time.perf_counter() - started
        if taken > SECONDS and number % threads == 0:  # Its threads' batches come together.
            break
    batches.close()
    return total / taken


def main():
    name, address, requests, threads, folder, shape, batch_size = json.loads(sys.argv[1])
    kind = {"grain": Grain, "xarray": Xarray}[name]
    contender = kind(address, requests, folder, shape, batch_size, None, 1, False)
    starts = 2 * np.random.default_rng(0).integers(shape[0] // 2, size=(2000, batch_size))
    print(rate(contender, starts, threads))


if __name__ == "__main__":
    main()
