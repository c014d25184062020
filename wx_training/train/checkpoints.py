"""Saving and loading a run's checkpoints.

Orbax writes each one atomically. wx adds hashes, verifies them on loading, and falls back to an
earlier checkpoint if the last is damaged.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import FORMAT, NewerFormatError
from wx_catalog.artifacts.runs import (
    CHECKPOINTS,
    FACTS,
    checkpoint_dir,
    checkpoint_facts,
    checkpoint_steps,
)
from wx_catalog.errors import WxError, differences, listing
from wx_catalog.hashing import array_digest, digest
from wx_catalog.storage.atomic import access_advice, explaining_write_faults, remove_tree, sync
from wx_training.train.hosts import to_numpy
from wx_training.train.optimization import TrainState

# Arrays by their place in a pytree, such as "layers-0-weight".
NamedArrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Checkpoint:
    """The state of a run after one step, in plain NumPy arrays so that it opens on any devices."""

    facts: dict[str, Any]  # `checkpoint_facts` lists the keys.
    params: NamedArrays  # The weights.
    rest: NamedArrays  # The optimizer's state and the random key.

    @classmethod
    def from_state(cls, state: TrainState, facts: dict[str, Any]) -> "Checkpoint":
        """Fetch a state from the devices, and add its hashes to `facts`."""
        params = _flatten(state.params)
        rest = _flatten(state._replace(params=None))
        hashes = {"params_hash": _hash(params), "rest_hash": _hash(rest)}
        return cls({"format": FORMAT, **facts, **hashes}, params, rest)

    @property
    def step(self) -> int:
        """The number of updates that the weights have had."""
        return self.facts["step"]

    @property
    def best_step(self) -> int | None:
        """The step with the lowest validation loss so far, if there has been a validation."""
        best = self.facts["best"]
        return best["step"] if best else None

    @property
    def is_finite(self) -> bool:
        """Whether no array holds a NaN or an infinity."""
        arrays = [*self.params.values(), *self.rest.values()]
        return all(np.isfinite(array).all() for array in arrays)

    def params_like(self, template: Any) -> Any:
        """Return the weights as a pytree like `template`, whose shapes they must have."""
        return _unflatten(self.params, template)

    def state_like(self, template: TrainState) -> TrainState:
        """Return the whole state as a pytree like `template`, whose shapes it must have."""
        state = _unflatten(self.rest, template._replace(params=None))
        return state._replace(params=self.params_like(template.params))


def save(run_dir: Path, checkpoint: Checkpoint, keep: int) -> None:
    """Write a checkpoint, then delete all but the last `keep` and the best.

    Only one process may call this, and it must hold the run's lock.
    """
    try:
        _write(run_dir, checkpoint)
    except Exception as error:  # Orbax and TensorStore raise many types for a failed write.
        _remove_leftovers(run_dir / CHECKPOINTS)
        raise WxError(
            f"{run_dir / CHECKPOINTS}: cannot save step {checkpoint.step} ({error}). "
            "Free some space or fix the permissions, then resume from the last checkpoint."
        ) from error
    for step in checkpoint_steps(run_dir)[:-keep]:
        if step != checkpoint.best_step:
            with explaining_write_faults(checkpoint_dir(run_dir, step)):
                remove_tree(checkpoint_dir(run_dir, step))


def load(run_dir: Path, step: int) -> Checkpoint:
    """Load the checkpoint of one step, and verify its hashes."""
    path = checkpoint_dir(run_dir, step)
    facts = checkpoint_facts(run_dir, step)
    items = ocp.args.Composite(params=ocp.args.StandardRestore(), rest=ocp.args.StandardRestore())
    try:
        with _manager(path.parent) as manager:
            restored = manager.restore(step, args=items)
    except Exception as error:  # Orbax raises plain Exception for a damaged array.
        _check_readable(path)
        raise WxError(f"{path}: cannot be restored ({str(error)[:200]}).") from error
    params = to_numpy(restored["params"])
    rest = to_numpy(restored["rest"])
    if _hash(params) != facts["params_hash"] or _hash(rest) != facts["rest_hash"]:
        raise WxError(f"{path}: fails its checksum.")
    return Checkpoint(facts, params, rest)


def load_last(run_dir: Path, warn: Callable[[str], None]) -> Checkpoint | None:
    """Load the newest checkpoint that is undamaged, and warn of each later one.

    Returns None only if the run has none at all. If all are damaged, that is an error.
    """
    problems = []
    for step in reversed(checkpoint_steps(run_dir)):
        try:
            checkpoint = load(run_dir, step)
        except NewerFormatError:
            raise
        except WxError as error:
            _check_readable(checkpoint_dir(run_dir, step))
            problems.append(str(error))
            continue
        for problem in problems:
            warn(f"{problem} The checkpoint of step {step} is used instead.")
        return checkpoint
    if problems:
        raise WxError("\n".join([*problems, f"Restore one, or delete {run_dir} to start over."]))
    return None


def load_chosen(run_dir: Path, choice: str, warn: Callable[[str], None]) -> Checkpoint:
    """Load the checkpoint that a user asked for: "last", "best" or the number of a step."""
    steps = checkpoint_steps(run_dir)
    if choice.isdecimal() and int(choice) in steps:
        return load(run_dir, int(choice))
    last = load_last(run_dir, warn)
    if last is None:
        raise WxError(f"{run_dir}: has no checkpoint yet. Train it with `wx train`.")
    if choice == "last":
        return last
    if choice == "best" and last.best_step is not None:
        return load(run_dir, last.best_step)
    problem = "was never validated" if choice == "best" else f"has no checkpoint {choice!r}"
    raise WxError(f"{run_dir}: {problem}. Choose from: {listing(['last', *steps])}.")


def set_aside_after(run_dir: Path, last_good_step: int) -> None:
    """Rename the damaged checkpoints after a step, so that their steps can be saved again."""
    for step in checkpoint_steps(run_dir):
        if step > last_good_step:
            path = checkpoint_dir(run_dir, step)
            aside = path.with_suffix(".damaged")
            shutil.rmtree(aside, ignore_errors=True)
            with explaining_write_faults(path), suppress(FileNotFoundError):
                path.rename(aside)


def _write(run_dir: Path, checkpoint: Checkpoint) -> None:
    folder = run_dir / CHECKPOINTS
    folder.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(folder)
    items = ocp.args.Composite(
        params=ocp.args.StandardSave(checkpoint.params),
        rest=ocp.args.StandardSave(checkpoint.rest),
        facts=ocp.args.JsonSave({**checkpoint.facts, "checksum": digest(checkpoint.facts)}),
    )
    with _manager(folder) as manager:
        manager.save(checkpoint.step, args=items, force=True)
    step_dir = checkpoint_dir(run_dir, checkpoint.step)
    facts_file = step_dir / FACTS
    for path in (facts_file, facts_file.parent, step_dir, folder):
        sync(path)


def _remove_leftovers(folder: Path) -> None:
    """Remove what a failed write or a killed process left half written, or half deleted."""
    for leftover in (*folder.glob("*.orbax-checkpoint-tmp*"), *folder.glob(".tmp-*")):
        shutil.rmtree(leftover, ignore_errors=True)


def _check_readable(path: Path) -> None:
    """Refuse a checkpoint that is only out of reach, which must not be set aside as damaged."""
    try:
        if path.is_dir():
            for inner in path.iterdir():
                _check_readable(inner)
        else:
            path.open("rb").close()
    except OSError as error:
        advice = access_advice(error)
        if advice is not None:
            raise WxError(f"{path}: cannot be read ({error.strerror}). {advice}") from error


def _manager(folder: Path) -> Any:
    """An Orbax manager for this process alone: every process holds the whole state."""
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    options = ocp.CheckpointManagerOptions(
        create=False, enable_async_checkpointing=False, multiprocessing_options=alone
    )
    return ocp.CheckpointManager(folder, options=options)


def weight_names(tree: Any) -> list[str]:
    """Return the name under which each array of a pytree is saved, in the order of its leaves."""
    paths = [path for path, _ in jax.tree.leaves_with_path(tree)]
    return [jax.tree_util.keystr(path, simple=True, separator="-") for path in paths]


def _flatten(tree: Any) -> NamedArrays:
    return dict(zip(weight_names(tree), jax.tree.leaves(to_numpy(tree)), strict=True))


def _unflatten(arrays: NamedArrays, template: Any) -> Any:
    expected = _flatten(template)
    mismatches = differences(_shapes(arrays), _shapes(expected))
    if mismatches:
        lines = [
            "The saved arrays do not fit this model and optimizer:",
            *mismatches[:10],
            "Use the same code, channels, grid and options as the run that saved them.",
        ]
        raise WxError("\n".join(lines))
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in expected])


def _shapes(arrays: NamedArrays) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items()}


def _hash(arrays: NamedArrays) -> str:
    as_bytes = [np.ravel(arrays[name]).view(np.uint8) for name in sorted(arrays)]
    return array_digest(*as_bytes)
