"""Training on several processes at once, through `jax.distributed`.

Every process runs the same code and holds a full copy of the weights. Only the first (process 0)
locks and writes files. With one process, none of this costs anything.
"""

import json
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Sharding

from wx_catalog.errors import WxError

_MESSAGE_BYTES = 1 << 14  # A broadcast needs the same size on every process.
_MAX_ERROR_CHARACTERS = _MESSAGE_BYTES // 16  # Leaves room for JSON's escapes.


def join() -> None:
    """Start `jax.distributed` under srun or mpirun with several tasks, or if told its address."""
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS") or os.environ.get("OMPI_COMM_WORLD_SIZE") or 1
    if int(tasks) <= 1 and "JAX_COORDINATOR_ADDRESS" not in os.environ:
        return
    # JAX would take SIGTERM over. The trainer handles it, as it does SIGINT: see `any_host`.
    jax.config.update("jax_enable_preemption_service", False)
    address = os.environ.get("JAX_COORDINATOR_ADDRESS", "")
    is_loopback = address.startswith(("127.", "localhost:"))
    jax.distributed.initialize(
        coordinator_address=address or None,
        num_processes=_integer_from_environment("JAX_NUM_PROCESSES"),
        process_id=_integer_from_environment("JAX_PROCESS_ID"),
        coordinator_bind_address=address if is_loopback else None,
    )
    if jax.default_backend() == "cpu":  # A collective from a warm cache can hang there.
        jax.config.update("jax_enable_compilation_cache", False)


def is_first_task() -> bool:
    """Return whether this is the first of the tasks that a launcher started, without `join`.

    It is for work that takes one process, under a launcher that starts several.
    """
    for name in ("JAX_PROCESS_ID", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"):
        if name in os.environ:
            return os.environ[name] == "0"
    return True


def is_first() -> bool:
    """Return whether this is process 0, which locks, writes and reports."""
    return jax.process_index() == 0


def is_alone() -> bool:
    """Return whether this is the job's only process."""
    return jax.process_count() == 1


def on_first(work: Callable[[], Any]) -> Any:
    """Run `work` on process 0 alone, and give every process its result or its error.

    All processes must call this together. The result must be small, and fit into JSON.
    """
    if is_alone():
        return work()
    try:
        outcome = {"result": work() if is_first() else None}
    except (WxError, OSError) as error:
        outcome = {"error": str(error)[:_MAX_ERROR_CHARACTERS]}
    outcome = _broadcast(outcome)
    if "error" in outcome:
        raise WxError(outcome["error"])
    return outcome["result"]


def any_host(flag: bool) -> bool:
    """Return whether `flag` is true on any process. All must call this together.

    A signal may reach one host first, or only one, and all must stop at the same step.
    """
    if is_alone():
        return flag
    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def to_numpy(tree: Any) -> Any:
    """Fetch a pytree of arrays of which every device holds a full copy, as NumPy arrays."""

    def fetch(leaf: Any) -> Any:
        return np.asarray(leaf.addressable_data(0) if isinstance(leaf, jax.Array) else leaf)

    return jax.tree.map(fetch, tree)


def replicate(tree: Any, sharding: Sharding) -> Any:
    """Put a copy of each array of a pytree on every device of `sharding`."""

    def put(array: Any) -> jax.Array:
        # A copy, because the update donates its state, and JAX on a CPU may alias this memory.
        return jax.make_array_from_callback(
            array.shape, sharding, lambda index: array[index].copy()
        )

    return jax.tree.map(put, to_numpy(tree))


def _broadcast(message: dict[str, Any]) -> dict[str, Any]:
    """Process 0's message, on every process."""
    padded = json.dumps(message).encode().ljust(_MESSAGE_BYTES)
    received = multihost_utils.broadcast_one_to_all(np.frombuffer(padded, np.uint8))
    return json.loads(np.asarray(received, np.uint8).tobytes())


def _integer_from_environment(name: str) -> int | None:
    return int(os.environ[name]) if name in os.environ else None
