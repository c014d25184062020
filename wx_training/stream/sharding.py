"""`shard_batch`: placing a user's own batches as a stream places its."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from wx_catalog.errors import WxError, suggestion
from wx_training.stream.loading.batch import Batch


def shard_batch(
    batch: Any,
    sharding: Any = None,
    *,
    keep_on_host: Collection[str] = (),
    process_local: bool = False,
) -> Any:
    """Put each array of a pytree on devices, by default split on its first axis over all of them.

    Leaves under a key or field named in `keep_on_host` stay as they are, as do those that are not
    numbers. With several hosts, each passes the global batch, or its share with `process_local`.
    """
    import jax

    from wx_training.stream.devices.jax_devices import choose_sharding

    if isinstance(batch, Batch):
        options: Any = {"keep_on_host": keep_on_host, "process_local": process_local}
        return Batch(**shard_batch(vars(batch), sharding, **options))
    place = partial(_place, sharding=choose_sharding(None, None, sharding), local=process_local)
    kept = {keep_on_host} if isinstance(keep_on_host, str) else set(keep_on_host)
    leaves, structure = jax.tree.flatten_with_path(batch)
    names = [[jax.tree_util.keystr((key,), simple=True) for key in path] for path, _ in leaves]
    known = dict.fromkeys(name for path in names for name in path)
    if unknown := sorted(kept - set(known)):
        raise WxError(f"The batch has no {unknown[0]!r} to keep. {suggestion(unknown[0], known)}")
    return jax.tree.unflatten(
        structure,
        [
            leaf if kept & set(path) else place(".".join(path) or "the batch", leaf)
            for path, (_, leaf) in zip(names, leaves, strict=True)
        ],
    )


def _place(name: str, leaf: Any, sharding: Any, local: bool) -> Any:
    import jax

    from wx_training.stream.devices.jax_devices import check_divisible

    values = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
    if values.dtype.kind in "MmOSUT":
        return leaf
    sharding = sharding.update(spec=jax.sharding.PartitionSpec(*list(sharding.spec)[: values.ndim]))
    narrow = jax.dtypes.canonicalize_dtype(values.dtype)
    if (
        values.dtype.kind in "iu"
        and narrow != values.dtype
        and (values.astype(narrow) != values).any()
    ):
        raise WxError(
            f"{name} holds numbers that JAX would cut to 32 bits. "
            "Name it in `keep_on_host`, or enable `jax_enable_x64`."
        )
    if local and jax.process_count() > 1:
        return jax.make_array_from_process_local_data(sharding, values)
    check_divisible(name, values.shape, sharding)
    if isinstance(values, jax.Array):
        return jax.device_put(values, sharding)
    return jax.make_array_from_callback(values.shape, sharding, lambda block: values[block])
