"""A run's last few checkpoints, which Orbax writes atomically."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from wx_training.artifacts.manifest import FORMAT, check_format
from wx_training.errors import WxError
from wx_training.train.step import State

_KEPT = 3


class Checkpoints:
    """Each holds the state's arrays, and `facts`: the settings, stream state and loss."""

    def __init__(self, folder: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._folder = folder
        self._manager = ocp.CheckpointManager(folder, options=options)
        self.latest: int | None = self._manager.latest_step()

    def save(self, step: int, state: State, facts: dict[str, Any]) -> None:
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(jax.tree.leaves(state)),
            facts=ocp.args.JsonSave({"format": FORMAT, **facts}),
        )
        try:
            self._manager.save(step, args=items, force=True)
        except (OSError, ValueError) as error:
            raise WxError(
                f"{self._folder}: cannot save step {step} ({error}). "
                "Free some space or fix the permissions, then resume from the last checkpoint."
            ) from error
        self.latest = step

    def facts(self) -> dict[str, Any]:
        facts = self._restore("facts", ocp.args.JsonRestore())
        check_format(facts, self._folder / str(self.latest))
        return facts

    def state(self, like: State) -> State:
        leaves, structure = jax.tree.flatten(like)
        restored = self._restore("state", ocp.args.StandardRestore(leaves))
        return jax.tree.unflatten(structure, restored)

    def close(self) -> None:
        self._manager.close()

    def _restore(self, item: str, how: Any) -> Any:
        try:
            return self._manager.restore(self.latest, args=ocp.args.Composite(**{item: how}))[item]
        except Exception as error:  # Orbax raises plain Exception for a damaged array.
            raise WxError(
                f"{self._folder / str(self.latest)}: cannot be restored ({str(error)[:200]}). "
                "Delete that folder to resume from the checkpoint before it."
            ) from error
