"""The few calls of CuPy and kvikIO that wx makes, done in host memory.

They let a CPU run wx's side of the pinned and GPUDirect readers. They say nothing about a GPU.
"""

import os
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from wx_training.stream.loading import delivery


class DeviceArray:
    """Stands in for `cupy.ndarray`."""

    def __init__(self, values):
        self.values, self.nbytes = values, values.nbytes
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    def __getitem__(self, key):
        return DeviceArray(self.values[key])

    def set(self, values):
        self.values[...] = values


class CuFile:
    """Stands in for `kvikio.CuFile`, and counts the reads of all files."""

    reads = 0

    def __init__(self, path, flags):
        self.descriptor = os.open(path, os.O_RDONLY)

    def pread(self, buffer, file_offset):
        CuFile.reads += 1
        size = os.preadv(self.descriptor, [buffer.values.data], file_offset)
        return SimpleNamespace(get=lambda: size)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.descriptor)


def install(monkeypatch):
    """Make the pinned and GPUDirect readers usable on the CPU, for one test."""
    cuda = SimpleNamespace(
        Device=nullcontext, get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None)
    )
    modules = {
        "cupy": SimpleNamespace(cuda=cuda, empty=lambda *shape: DeviceArray(np.empty(*shape))),
        "cupyx": SimpleNamespace(empty_pinned=np.empty),
        "kvikio": SimpleNamespace(CuFile=CuFile),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    usable = delivery.usable_readers
    monkeypatch.setattr(delivery, "usable_readers", lambda on: [*usable(on), "pinned", "gpudirect"])
    sys.modules.pop("wx_training.stream.loading.gpudirect", None)
