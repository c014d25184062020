"""xbatcher over xarray and uncompressed Zarr, without Dask."""

import xarray as xr
import xbatcher

from benchmarks.peers.common import Peer


class Contender(Peer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        store = xr.open_zarr(self.folder / "plain.zarr", chunks=None, consolidated=False)
        fields = store["fields"].isel(channel=self.chosen)
        self.windows = xbatcher.BatchGenerator(
            fields, {**fields.sizes, "time": self.history + 1}, input_overlap={"time": self.history}
        )

    def read(self, start, outs):
        return self.windows[start].values
