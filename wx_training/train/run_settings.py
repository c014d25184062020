"""Which settings a run trains with: its own where it has any, and else those of wx.yaml.

A run's checkpoints record the settings that decide its weights, and those hold for life. Its file
`overrides.json` keeps what its launches gave with `--set`, so that a launch need not repeat them,
even after a kill before the first checkpoint.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.manifest import FORMAT, read_document
from wx_catalog.artifacts.runs import OVERRIDES
from wx_catalog.errors import WxError
from wx_catalog.settings.overrides import Overrides, setting_of, with_overrides
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.storage.atomic import explaining_write_faults, write_json

_OF_THE_MACHINE = ("devices", "launcher")  # These hold for one launch only.
# From each share of a fitted run's steps on, the number of time steps to roll out.
_FITTED_ROLLOUT = {0.85: 4, 0.98: 8}


class RunSettings:
    """The settings of one launch of a run.

    Args:
        run_dir: The run's folder, which need not exist.
        project: The settings under `training:` in wx.yaml.
        overrides: What this launch gives in their place.
        record: The settings in the run's last checkpoint, if it has one.

    Attributes:
        settings: Those to train with. A fitted schedule is spelled out in them.
    """

    def __init__(
        self,
        run_dir: Path,
        project: TrainingSettings,
        overrides: Overrides,
        record: dict[str, Any] | None,
    ) -> None:
        self._path = run_dir / OVERRIDES
        self._run = run_dir.name
        self._project = project
        self._is_new = record is None
        earlier = read_document(self._path)["overrides"] if self._path.exists() else {}
        self._overrides = _merged(earlier, overrides)
        if record is None:
            self.settings = _for_new_run(project, self._overrides)
        else:
            self.settings = self._for_resuming(record, overrides)

    def explain(self, warn: Callable[[str], None]) -> None:
        """Warn where the run will not do what wx.yaml or the launch seems to ask for."""
        settings = self.settings
        if settings.schedule == "fit" and settings.steps > max(settings.decay_steps, 2):
            warn(
                f"The schedule of run {self._run!r} was fitted to {settings.decay_steps} steps, so "
                f"it goes on at its lowest learning rate. For a schedule of {settings.steps} "
                "steps, start a new run."
            )
        if self._is_new:
            if self._project.schedule == "fit" and "decay_steps" in self._project.non_defaults():
                warn("`decay_steps` has no effect, as `schedule: fit` decays over `steps`.")
            return
        overrides = dict(self._overrides)
        if settings.schedule == "fit":
            overrides["steps"] = settings.decay_steps
        try:
            changes = _for_new_run(self._project, overrides).differences_from(settings.record())
        except WxError:  # Its overrides do not go with today's wx.yaml, which it does not need.
            changes = []
        if changes:
            headline = f"Run {self._run!r} keeps its own settings. Those in wx.yaml differ:"
            warn("\n".join([headline, *changes]))

    def save(self) -> None:
        """Keep the overrides for the run's next launch."""
        kept = {key: value for key, value in self._overrides.items() if key not in _OF_THE_MACHINE}
        kept.pop("steps", None)
        if self.settings.schedule == "fit":
            kept["steps"] = self.settings.decay_steps
        if kept or self._path.exists():
            with explaining_write_faults(self._path):
                write_json(self._path, {"format": FORMAT, "overrides": kept})

    def _for_resuming(self, record: dict[str, Any], overrides: Overrides) -> TrainingSettings:
        recorded = TrainingSettings.from_record(record)
        changeable = self._project.model_dump(mode="json", include=TrainingSettings.CHANGEABLE)
        if recorded.schedule == "fit":
            changeable["steps"] = recorded.decay_steps
        for key, value in self._overrides.items():
            if key in TrainingSettings.CHANGEABLE:
                changeable[key] = value
        settings = with_overrides(recorded, changeable | overrides)
        changes = settings.differences_from(record)
        if changes:
            lines = [
                f"Run {self._run!r} was started with other settings:",
                *changes,
                "Leave them out to resume it, or choose a new run name.",
            ]
            raise WxError("\n".join(lines))
        return settings


def _merged(earlier: Overrides, later: Overrides) -> Overrides:
    """A whole setting that is given later replaces the entries of it that were given earlier."""
    kept = {key: value for key, value in earlier.items() if setting_of(key) not in later}
    return kept | later


def _for_new_run(project: TrainingSettings, overrides: Overrides) -> TrainingSettings:
    settings = with_overrides(project, overrides)
    if settings.schedule != "fit":
        return settings
    if "decay_steps" in overrides:
        raise WxError("`decay_steps` cannot be set with `schedule: fit`. Set `steps` instead.")
    fitted: Overrides = {"decay_steps": max(settings.steps, 2)}
    if "rollout" not in map(setting_of, overrides):
        fitted["rollout"] = _fitted_rollout(project, settings.steps)
    return with_overrides(settings, fitted)


def _fitted_rollout(project: TrainingSettings, steps: int) -> dict[int, int]:
    """Each stage starts at the same share of `steps` as it does of the run in wx.yaml."""
    given = project.non_defaults()
    if "rollout" not in given:
        shares = _FITTED_ROLLOUT
    elif "steps" not in given and "decay_steps" not in given and max(project.rollout) < steps:
        return project.rollout  # wx.yaml names no other length that it might be meant for.
    else:
        length = project.steps if "steps" in given else project.decay_steps
        shares = {start / length: rollout for start, rollout in project.rollout.items()}
    stages = {round(share * steps): rollout for share, rollout in shares.items()}
    return {start: rollout for start, rollout in stages.items() if start < steps}
