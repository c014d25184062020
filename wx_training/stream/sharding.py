"""`shard_batch`: putting a user's own arrays on devices, the way a stream puts its batches."""

from collections.abc import Collection
from itertools import chain
from typing import Any

import numpy as np

from wx_catalog.errors import WxError, suggestion
from wx_training.stream.loading.batch import Batch

_NOT_NUMBERS = "MmOSUT"  # NumPy's kinds for dates, durations, objects and text.


def shard_batch(
    batch: Any,
    sharding: Any = None,
    *,
    keep_on_host: Collection[str] = (),
    process_local: bool = False,
) -> Any:
    """Put each array of a pytree on devices, by default split on its first axis over all of them.

    Times and text stay on the host. Integers that JAX would cut to 32 bits raise a `WxError`, as
    does an axis that does not divide over its devices.

    Args:
        batch: A `Batch`, or any pytree of arrays and numbers.
        sharding: A `NamedSharding`, such as `stream.sharding`. An array with fewer axes than it
            names uses the first of them, so a scalar is copied to every device.
        keep_on_host: Names of keys or fields. All that lies under one stays as it is.
        process_local: With several hosts, whether each passes only its own part of the batch.
            By default each passes the global batch.

    Returns:
        The same structure, with `jax.Array`s of the global shapes.
    """
    import jax

    from wx_training.stream.devices.jax_devices import choose_sharding

    if isinstance(batch, Batch):
        fields = {**vars(batch), "origins": None}
        arrays = shard_batch(
            fields, sharding, keep_on_host=keep_on_host, process_local=process_local
        )
        return Batch(**{**arrays, "origins": batch.origins})
    sharding = choose_sharding(backend=None, num_devices=None, sharding=sharding)
    kept = {keep_on_host} if isinstance(keep_on_host, str) else set(keep_on_host)
    leaves, structure = jax.tree.flatten_with_path(batch)
    paths = [_key_names(key_path) for key_path, _ in leaves]
    _check_names(kept, paths)

    placed = []
    for path, (_, leaf) in zip(paths, leaves, strict=True):
        if kept.isdisjoint(path):
            name = ".".join(path) or "the batch"
            placed.append(_place(name, leaf, sharding, process_local))
        else:
            placed.append(leaf)
    return jax.tree.unflatten(structure, placed)


def _key_names(key_path: tuple[Any, ...]) -> list[str]:
    import jax

    return [jax.tree_util.keystr((key,), simple=True) for key in key_path]


def _check_names(kept: set[str], paths: list[list[str]]) -> None:
    known = dict.fromkeys(chain.from_iterable(paths))
    for name in sorted(kept):
        if name not in known:
            raise WxError(f"The batch has no {name!r} to keep. {suggestion(name, known)}")


def _place(name: str, leaf: Any, sharding: Any, process_local: bool) -> Any:
    import jax

    from wx_training.stream.devices.jax_devices import check_divisible

    values = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
    if values.dtype.kind in _NOT_NUMBERS:
        return leaf
    leading_axes = list(sharding.spec)[: values.ndim]
    sharding = sharding.update(spec=jax.sharding.PartitionSpec(*leading_axes))
    _check_integers_fit(name, values)
    if process_local and jax.process_count() > 1:
        return jax.make_array_from_process_local_data(sharding, values)
    check_divisible(name, values.shape, sharding)
    if isinstance(values, jax.Array):
        return jax.device_put(values, sharding)
    return jax.make_array_from_callback(values.shape, sharding, lambda block: values[block])


def _check_integers_fit(name: str, values: Any) -> None:
    import jax

    on_device = jax.dtypes.canonicalize_dtype(values.dtype)
    is_narrowed = values.dtype.kind in "iu" and on_device != values.dtype
    if is_narrowed and (values.astype(on_device) != values).any():
        raise WxError(
            f"{name} holds numbers that JAX would cut to 32 bits. "
            "Name it in `keep_on_host`, or enable `jax_enable_x64`."
        )
