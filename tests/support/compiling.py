"""Less time in the compilers, which take far longer than the tiny computations that they serve."""

import fcntl
import os
import tempfile
from importlib.metadata import version
from pathlib import Path


def quick_xla_flags():
    """With these, XLA compiles four times faster, and its code runs several times slower."""
    flags = ["--xla_backend_optimization_level=0", "--xla_llvm_disable_expensive_passes=true"]
    if version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it does not know.
        flags.append("--xla_cpu_use_fusion_emitters=false")
    return " ".join(flags)


def share_xla_compilations():
    """Give this process and all below it one cache, which lasts as long as the returned folder."""
    folder = tempfile.TemporaryDirectory(prefix="wx-jax-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    return folder


def share_numba_compilations(lock_folder):
    """Have a worker wait for a kernel that another is compiling, then take it from the cache."""
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.dispatcher import Dispatcher

    compile_alone = Dispatcher.compile
    flock = fcntl.flock  # Some tests replace it.

    def compile_in_turn(self, signature):
        if global_compiler_lock.is_locked():  # For a kernel whose turn it is already.
            return compile_alone(self, signature)
        name = f"{self.py_func.__module__}.{self.py_func.__name__}.lock"
        with global_compiler_lock, Path(lock_folder, name).open("w") as lock:
            flock(lock, fcntl.LOCK_EX)
            return compile_alone(self, signature)

    Dispatcher.compile = compile_in_turn
