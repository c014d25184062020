"""Several processes as one trainer. With one process, none of this costs anything."""

import json
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from wx_catalog.errors import WxError

_MESSAGE_BYTES = 1 << 14


def join() -> None:
    """Start `jax.distributed` under srun or mpirun with several tasks, or if told its address."""
    env = os.environ
    tasks = env.get("SLURM_STEP_NUM_TASKS") or env.get("OMPI_COMM_WORLD_SIZE") or 1
    if int(tasks) > 1 or "JAX_COORDINATOR_ADDRESS" in env:
        # JAX would take SIGTERM over. The trainer handles it, as it does SIGINT: see `any_host`.
        jax.config.update("jax_enable_preemption_service", False)
        address = env.get("JAX_COORDINATOR_ADDRESS", "")
        count, own = (
            int(env[n]) if n in env else None for n in ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
        )
        local = address if address.startswith(("127.", "localhost:")) else None
        jax.distributed.initialize(address or None, count, own, coordinator_bind_address=local)
        if jax.default_backend() == "cpu":  # A collective from a warm cache can hang there.
            jax.config.update("jax_enable_compilation_cache", False)


def is_first_task() -> bool:
    """For work that takes one process, under a launcher that starts several."""
    names = ("JAX_PROCESS_ID", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
    return next((os.environ[name] for name in names if name in os.environ), "0") == "0"


def is_first() -> bool:
    return jax.process_index() == 0


def on_first(work: Callable[[], Any]) -> Any:
    """Process 0 does the work. All get its result, which JSON must hold, or its error."""
    if jax.process_count() == 1:
        return work()
    message = {}
    try:
        message["result"] = work() if is_first() else None
    except (WxError, OSError) as error:
        message["error"] = str(error)[: _MESSAGE_BYTES // 16]
    padded = np.frombuffer(json.dumps(message).encode().ljust(_MESSAGE_BYTES), np.uint8)
    shared = np.asarray(multihost_utils.broadcast_one_to_all(padded), np.uint8)
    if "error" in (message := json.loads(shared.tobytes())):
        raise WxError(message["error"])
    return message["result"]


def any_host(flag: bool) -> bool:
    """A signal may reach one host first, or only, and all must stop at the same step."""
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def on_host(tree: Any) -> Any:
    """Replicated arrays as NumPy's."""
    return jax.tree.map(
        lambda x: np.asarray(x.addressable_data(0) if isinstance(x, jax.Array) else x), tree
    )


def replicate(tree: Any, sharding: Any) -> Any:
    def put(x: Any) -> jax.Array:
        # A copy, because the update donates its state, and JAX on a CPU may alias this memory.
        return jax.make_array_from_callback(x.shape, sharding, lambda at: x[at].copy())

    return jax.tree.map(put, on_host(tree))
