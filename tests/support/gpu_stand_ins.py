"""The few calls of CuPy and kvikIO that wx makes, done in host memory.

They let a CPU run wx's side of the pinned and GPUDirect readers. They say nothing about a GPU.
"""

import os
import sys
import threading
from types import SimpleNamespace

import numpy as np

from wx_training.stream.loading import delivery


class DeviceArray:
    """Stands in for `cupy.ndarray`."""

    def __init__(self, values):
        self.values, self.shape = values, values.shape
        self.data = SimpleNamespace(ptr=values.ctypes.data)
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    def __getitem__(self, key):
        return DeviceArray(self.values[key])

    def __setitem__(self, key, other):
        self.values[key] = other.values

    def view(self, dtype):
        return DeviceArray(self.values.view(dtype))

    def reshape(self, *shape):
        return DeviceArray(self.values.reshape(*shape))

    def set(self, values):
        self.values[...] = values


_this_thread = threading.local()


class Device:
    """Stands in for `cupy.cuda.Device`."""

    def __init__(self, number):
        self.number = number

    def use(self):
        _this_thread.gpu = self.number


def allocate(*shape_and_type):
    """Memory for a thread that has chosen its GPU. Any other would take some on GPU 0."""
    assert hasattr(_this_thread, "gpu")
    return np.empty(*shape_and_type)


class CuFile:
    """Stands in for `kvikio.CuFile`, and counts the reads of all files."""

    reads = 0

    def __init__(self, path, flags):
        self.descriptor = os.open(path, os.O_RDONLY)

    def pread(self, buffer, file_offset):
        CuFile.reads += 1
        assert file_offset % 4096 == buffer.data.ptr % 4096 == buffer.values.nbytes % 4096 == 0
        size = os.preadv(self.descriptor, [buffer.values.data], file_offset)
        return SimpleNamespace(get=lambda: size)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.descriptor)


def install(monkeypatch):
    """Make the pinned and GPUDirect readers usable on the CPU, for one test."""
    cuda = SimpleNamespace(
        Device=Device,
        PinnedMemory=lambda size, flags: allocate(size, np.int8),
        PinnedMemoryPointer=lambda memory, offset: memory[offset:],
        runtime=SimpleNamespace(hostAllocPortable=1),
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
    )
    settings = {"num_threads": 1}
    defaults = SimpleNamespace(
        get=settings.get, set=settings.__setitem__, is_compat_mode_preferred=lambda: False
    )
    modules = {
        "cupy": SimpleNamespace(cuda=cuda, empty=lambda *shape: DeviceArray(allocate(*shape))),
        "kvikio": SimpleNamespace(CuFile=CuFile, defaults=defaults),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    usable = delivery.usable_readers
    monkeypatch.setattr(delivery, "usable_readers", lambda on: [*usable(on), "pinned", "gpudirect"])
    sys.modules.pop("wx_training.stream.loading.gpudirect", None)
