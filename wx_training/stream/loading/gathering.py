"""Gathering one array of a batch from frames that are divided among the devices."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from wx_training.stream.devices.conversion import DeviceArithmetic, packing_on_device
from wx_training.stream.loading.arrays import BatchArray, BatchForm
from wx_training.stream.sampling.draws import Draw


class _GatherForm(NamedTuple):
    """All that a gather is compiled for."""

    among_kept: tuple[int, ...]  # The array's channels.
    crop: tuple[int, int] | None
    shape: tuple[int, ...]  # Of the result.
    sharding: NamedSharding  # Likewise.


class Gather:
    """Makes one array of each batch from a `DeviceCache`, which has the channels `kept_names`."""

    def __init__(
        self, array: BatchArray, form: BatchForm, kept_names: list[str], mesh: Mesh
    ) -> None:
        feed = array.feed
        self._array = array
        self._layout = layout = form.layouts[array.name]
        self._channels = feed.reader.indices(array.names)
        self._times = slice(array.times.start - (array.changes is not None), array.times.stop)
        if not array.times:
            return
        among_kept = tuple(map(kept_names.index, array.names))
        sharding = NamedSharding(mesh, layout.sharding.spec)
        self._form = _GatherForm(among_kept, feed.crop, layout.shape, sharding)
        # A CPU's devices are threads, which can lock each other out if several sums are under way.
        self._must_wait = mesh.size > 1 and mesh.devices.flat[0].platform == "cpu"

        def on_all_devices(values: Any) -> jax.Array:
            everywhere = NamedSharding(mesh, PartitionSpec())
            return jax.make_array_from_callback(values.shape, everywhere, lambda _: values)

        encoding = feed.reader.store.layout.encoder
        conversion = DeviceArithmetic.of(
            encoding, self._channels, feed.normalizer, array.changes, form.fill
        )
        self._conversion = jax.tree.map(on_all_devices, conversion)

    def __call__(self, kept: jax.Array, places: NDArray[np.int32], draw: Draw) -> jax.Array:
        """The array for a draw, whose frames (window, time) are at `places` in `kept`."""
        feed, layout = self._array.feed, self._layout
        if not self._array.times:
            return layout.empty()
        frames = feed.frames(draw.frames[:, self._times])
        packing = packing_on_device(feed.reader.store, frames, self._channels)
        origins = draw.origins if feed.crop else None
        own_places = places[:, self._times]
        values = _gathered(self._form, self._conversion, kept, own_places, origins, packing)
        if self._must_wait:
            values.block_until_ready()
        if values.sharding == layout.sharding:
            return values
        return layout.join([shard.data for shard in values.addressable_shards])


@partial(jax.jit, static_argnums=0)
def _gathered(
    form: _GatherForm,
    conversion: DeviceArithmetic,
    kept: Any,
    places: Any,
    origins: Any,
    packing: Any,
) -> jax.Array:
    mesh = form.sharding.mesh
    axes = mesh.axis_names

    def from_all_devices(share: Any, places: Any, origins: Any) -> Any:
        owners, own_places = jnp.divmod(places, len(share))
        values = _picked(form, share, own_places, origins)
        # As integers, for a sum of floats would change -0.0 and NaN.
        bits = values.view(f"int{8 * values.dtype.itemsize}")
        is_own = (owners == jax.lax.axis_index(axes))[:, :, None, None, None]
        return jax.lax.psum(jnp.where(is_own, bits, 0), axes).view(values.dtype)

    if mesh.size == 1:
        stored = _picked(form, kept, places, origins)
    else:
        whole = PartitionSpec()
        in_specs = PartitionSpec(axes), whole, whole
        gather = jax.shard_map(from_all_devices, mesh=mesh, in_specs=in_specs, out_specs=whole)
        stored = gather(kept, places, origins)
    values = conversion.apply(stored, packing).reshape(form.shape)
    return jax.lax.with_sharding_constraint(values, form.sharding)


def _picked(form: _GatherForm, frames: Any, places: Any, origins: Any) -> Any:
    """Take (window, time, channel, row, column) from `frames` (frame, channel, row, column)."""
    _, channels, _, columns = frames.shape

    def crop_of(place: Any, origin: Any) -> Any:
        height, width = form.shape[-2:]
        nought = jnp.zeros_like(place)
        corner, sizes = (place, nought, origin[0], nought), (1, channels, height, columns)
        rows = jax.lax.dynamic_slice(frames, corner, sizes)[0]
        return rows[..., (origin[1] + jnp.arange(width, dtype=origin.dtype)) % columns]

    if form.crop is None:
        values = frames.at[places].get(mode="promise_in_bounds")
    else:
        values = jax.vmap(jax.vmap(crop_of, in_axes=(0, None)))(places, origins)
    if form.among_kept == tuple(range(channels)):
        return values
    return values[:, :, np.array(form.among_kept)]
