"""A run's checkpoints. Orbax writes each atomically, and wx verifies it when it is read."""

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
from wx_catalog.artifacts.runs import CHECKPOINTS, FACTS, checkpoint_facts, checkpoint_steps
from wx_catalog.errors import WxError, differences, listing
from wx_catalog.hashing import array_digest, digest
from wx_catalog.storage.atomic import remove_tree, sync
from wx_training.train.hosts import on_host
from wx_training.train.step import State

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Checkpoint:
    """Arrays by their place in the tree, so that it opens on any devices."""

    facts: dict[str, Any]
    params: Arrays
    rest: Arrays  # The optimizer's state and the random key.

    @classmethod
    def of(cls, state: State, facts: dict[str, Any]) -> "Checkpoint":
        params, rest = _named(state.params), _named(state._replace(params=None))
        hashes = {"params_hash": _hash(params), "rest_hash": _hash(rest)}
        return cls({"format": FORMAT, **facts, **hashes}, params, rest)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(each).all() for each in (self.params | self.rest).values())

    def params_like(self, like: Any) -> Any:
        return _filled(like, self.params)

    def state_like(self, like: State) -> State:
        rest = _filled(like._replace(params=None), self.rest)
        return rest._replace(params=self.params_like(like.params))


def save(home: Path, checkpoint: Checkpoint, keep: int) -> None:
    """Keeps the last `keep`, and the best. Only one process calls this, with the run's lock."""
    folder, facts = home / CHECKPOINTS, checkpoint.facts
    items = ocp.args.Composite(
        params=ocp.args.StandardSave(checkpoint.params),
        rest=ocp.args.StandardSave(checkpoint.rest),
        facts=ocp.args.JsonSave({**facts, "checksum": digest(facts)}),
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for left in (*folder.glob("*.orbax-checkpoint-tmp*"), *folder.glob(".tmp-*")):
            shutil.rmtree(left)
        with _manager(folder) as manager:
            manager.save(facts["step"], args=items, force=True)
        path = folder / str(facts["step"])
        for each in (path / FACTS, (path / FACTS).parent, path, folder):
            sync(each)
    except (OSError, ValueError) as error:
        raise WxError(
            f"{folder}: cannot save step {facts['step']} ({error}). "
            "Free some space or fix the permissions, then resume from the last checkpoint."
        ) from error
    for step in set(checkpoint_steps(home)[:-keep]) - {facts["best"] and facts["best"]["step"]}:
        remove_tree(folder / str(step))


def load(home: Path, step: int) -> Checkpoint:
    path, facts = home / CHECKPOINTS / str(step), checkpoint_facts(home, step)
    items = ocp.args.Composite(params=ocp.args.StandardRestore(), rest=ocp.args.StandardRestore())
    try:
        with _manager(path.parent) as manager:
            restored = manager.restore(step, args=items)
    except Exception as error:  # Orbax raises plain Exception for a damaged array.
        raise WxError(f"{path}: cannot be restored ({str(error)[:200]}).") from error
    params, rest = on_host(restored["params"]), on_host(restored["rest"])
    if (_hash(params), _hash(rest)) != (facts["params_hash"], facts["rest_hash"]):
        raise WxError(f"{path}: fails its checksum.")
    return Checkpoint(facts, params, rest)


def load_last(home: Path, warn: Callable[[str], None]) -> Checkpoint | None:
    """The newest that is whole. None only if there is none at all."""
    steps, causes = checkpoint_steps(home), []
    for step in reversed(steps):
        try:
            found = load(home, step)
        except NewerFormatError:
            raise
        except WxError as error:
            causes.append(str(error))
            continue
        for cause in causes:
            warn(f"{cause} The checkpoint of step {step} is used instead.")
        return found
    if steps:
        raise WxError("\n".join([*causes, f"Restore one, or delete {home} to start over."]))
    return None


def load_chosen(home: Path, which: str, warn: Callable[[str], None]) -> Checkpoint:
    """`which` is last, best or a step."""
    steps = checkpoint_steps(home)
    if which.isdigit() and int(which) in steps:
        return load(home, int(which))
    if (last := load_last(home, warn)) is None:
        raise WxError(f"{home}: has no checkpoint yet. Train it with `wx train`.")
    if which == "best" and last.facts["best"]:
        return load(home, last.facts["best"]["step"])
    if which != "last":
        cause = "was never validated" if which == "best" else f"has no checkpoint {which!r}"
        raise WxError(f"{home}: {cause}. Choose from: {listing(['last', *steps])}.")
    return last


def set_aside_after(home: Path, step: int) -> None:
    """Later checkpoints are damaged, and their steps will be saved again."""
    for later in (each for each in checkpoint_steps(home) if each > step):
        shutil.rmtree(aside := home / CHECKPOINTS / f"{later}.damaged", ignore_errors=True)
        with suppress(FileNotFoundError):
            (home / CHECKPOINTS / str(later)).rename(aside)


def _manager(folder: Path) -> Any:
    """For this process alone: the state is replicated, so no other holds anything more."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    options = ocp.CheckpointManagerOptions(
        create=False, enable_async_checkpointing=False, multiprocessing_options=alone
    )
    return ocp.CheckpointManager(folder, options=options)


def _named(tree: Any) -> Arrays:
    pairs = jax.tree.leaves_with_path(on_host(tree))
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in pairs}


def _hash(arrays: Arrays) -> str:
    return array_digest(*(np.ravel(arrays[name]).view(np.uint8) for name in sorted(arrays)))


def _filled(like: Any, arrays: Arrays) -> Any:
    wanted = _named(like)
    shapes = [{name: each.shape for name, each in named.items()} for named in (arrays, wanted)]
    if changed := differences(*shapes):
        raise WxError(
            "\n".join(["The saved arrays do not fit this model and optimizer:", *changed[:10]])
            + "\nUse the same code, channels, grid and options as the run that saved them."
        )
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])
