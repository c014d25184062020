"""A model as one file, which needs neither its catalog nor the code of its network.

It is a zip, without any pickle:

    model.json      the format, the channels, the time step, the lineage and so on
    arrays.npz      the grid, the rim, the statistics and the static fields
    weights.npz     the weights, as in the `model` artifact
    step.jax        one time step, as `jax.export` serializes it. See `Step`: the weights come first
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import grid_from_arrays
from wx_catalog.storage.atomic import access_advice, atomic_write, explaining_write_faults
from wx_catalog.times import TimeSpacing
from wx_training.model.description import ModelDescription
from wx_training.model.forecast_model import ForecastModel
from wx_training.model.repeatable import repeatable_jit
from wx_training.model.rollout import DRAW_NUMBERS

_FORMAT = 1
_PLATFORMS = ("cpu", "cuda", "tpu")
_NOT_IN_JSON = ("grid", "interior", "statistics", "static")
_MAX_EXPANSION = 2  # wx stores its parts as they are. Far larger ones would exhaust the memory.

Arrays = Mapping[str, NDArray[Any]]


def write_model(
    path: Path,
    model: ModelDescription,
    step: Callable[..., Any],
    weights: Arrays,
    lineage: dict[str, Any],
) -> None:
    """Write a model, whole or not at all. `step` is a `Step` that takes the `weights` first."""
    facts = {
        field.name: getattr(model, field.name)
        for field in fields(model)
        if field.name not in _NOT_IN_JSON
    }
    document = {
        "wx_model": _FORMAT,
        "jax": jax.__version__,
        "model": facts,
        "static": list(model.static),
        "lineage": lineage,
    }
    arrays = {
        **{f"grid.{name}": values for name, values in model.grid.to_arrays().items()},
        **{f"statistics.{name}": values for name, values in model.statistics.items()},
        "interior": model.interior,
        "static": np.array(list(model.static.values()), np.float32),
    }
    computation = _serialized(model, step, weights)
    with (
        explaining_write_faults(path),
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr("model.json", json.dumps(document, indent=1))
        archive.writestr("step.jax", computation)
        for name, content in (("arrays.npz", arrays), ("weights.npz", weights)):
            with archive.open(name, "w", force_zip64=True) as part:
                np.savez(part, allow_pickle=False, **content)


def read_model(path: Path) -> ForecastModel:
    """Open a model's file. The zip's checksums verify every part."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
            if unpacked > max(_MAX_EXPANSION * path.stat().st_size, 1 << 30):
                raise ValueError(f"it claims to unpack to {unpacked:,} bytes")
            document = json.loads(archive.read("model.json"))
            if document["wx_model"] > _FORMAT:
                raise WxError(f"{path}: was written by a newer wx. Upgrade wx to open it.")
            description = _description(document, _arrays(archive, "arrays.npz"))
            weights = _arrays(archive, "weights.npz")
            computation = archive.read("step.jax")
    except FileNotFoundError:
        raise WxError(f"{path}: no such file. `wx export --format model` writes one.") from None
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.error, zlib.error) as error:
        advice = access_advice(error) or "Copy it again, or run `wx export --format model`."
        raise WxError(f"{path}: is no whole model of wx ({error}). {advice}") from error

    try:
        exported = jax.export.deserialize(bytearray(computation))
        exported.mlir_module()
    except Exception as error:  # JAX raises many types for what it cannot read.
        raise WxError(
            f"{path}: was written with JAX {document['jax']}, which JAX {jax.__version__} cannot "
            f"read ({error}). Install that version, or export the run again."
        ) from error
    step = partial(repeatable_jit(exported.call), jax.device_put(weights))
    return ForecastModel(description, step, document["lineage"])


def _serialized(model: ModelDescription, step: Callable[..., Any], weights: Arrays) -> bytes:
    """The computation for a batch of one, which any network allows."""

    def fields_of(*axes: int) -> Any:
        return jax.ShapeDtypeStruct((1, *axes, *model.grid.shape), np.float32)

    arguments = (
        {name: jax.ShapeDtypeStruct(array.shape, array.dtype) for name, array in weights.items()},
        fields_of(model.history, len(model.channels)),
        fields_of(len(model.forcings)),
        fields_of(len(model.channels)),
        jax.ShapeDtypeStruct((1, DRAW_NUMBERS), np.uint32),
    )
    try:
        with _without_source_paths():
            exported = jax.export.export(jax.jit(step), platforms=_PLATFORMS)(*arguments)
        return bytes(exported.serialize())
    except (NotImplementedError, ValueError) as error:
        raise WxError(
            f"JAX cannot export this model ({str(error)[:300]}). Take out of it what calls back "
            "into Python, such as `jax.debug.print`, or into a library of your own."
        ) from error


@contextmanager
def _without_source_paths() -> Iterator[None]:
    """Keep JAX from noting where each operation was written, which shows the user's folders."""
    option = "jax_traceback_in_locations_limit"
    before = jax.config.values[option]
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)


def _arrays(archive: zipfile.ZipFile, name: str) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(archive.read(name)), allow_pickle=False) as arrays:
        return dict(arrays)


def _description(document: dict[str, Any], arrays: Arrays) -> ModelDescription:
    def group(prefix: str) -> dict[str, NDArray[Any]]:
        names = [name for name in arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): arrays[name] for name in names}

    facts = document["model"] | {"step": TimeSpacing(*document["model"]["step"])}
    return ModelDescription(
        **facts,
        grid=grid_from_arrays(group("grid.")),
        interior=arrays["interior"],
        statistics=group("statistics."),
        static=dict(zip(document["static"], arrays["static"], strict=True)),
    )
