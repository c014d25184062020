"""Training settings that one launch gives in place of those in wx.yaml, as with `--set`."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import JsonValue, RootModel

from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.settings.yaml_file import parse_document

# By a setting's name, or for one entry of a setting by both, as in "model_options.width".
Overrides = dict[str, Any]

_Value = RootModel[Any]


def parse_overrides(
    assignments: Iterable[str], *, steps: int | None = None, fit: bool = False
) -> Overrides:
    """Read texts such as "rollout={400: 4}", whose values are YAML, and the flags beside them."""
    pairs: list[tuple[str, JsonValue]] = []
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not key or not text:
            raise WxError(
                f"--set {assignment!r:.60} is not KEY=VALUE. Write for example learning_rate=0.001."
            )
        is_null = text in ("null", "~")  # A document of nothing else would be read as empty.
        value = None if is_null else parse_document(text, f"--set {key}", _Value).root
        pairs.append((key.removeprefix("training."), value))
    if steps is not None:
        pairs.append(("steps", steps))
    if fit:
        pairs.append(("schedule", "fit"))

    overrides: Overrides = {}
    for key, value in pairs:
        if overrides.setdefault(key, value) != value:
            raise WxError(f"`{key}` is set to both {overrides[key]!r} and {value!r}. Give it once.")
    return overrides


def as_assignments(settings: Mapping[str, Any]) -> list[str]:
    """Write a mapping of settings as the texts that `parse_overrides` reads."""
    try:
        return [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    except TypeError as error:
        raise WxError(
            f"`settings` takes numbers, text, lists and mappings, as wx.yaml does ({error}). "
            "Name a model or a loss of your own as 'module:name'."
        ) from None


def with_overrides(settings: TrainingSettings, overrides: Overrides) -> TrainingSettings:
    """Put the overrides in, and check the result as if it stood in wx.yaml."""
    values = settings.model_dump(mode="json")
    for key, value in overrides.items():
        name, _, entry = key.partition(".")
        entries = values.get(name)
        if entry:
            value = {**(entries if isinstance(entries, dict) else {}), entry: value}
        values[name] = value
    try:
        return parse_document(json.dumps(values), "The launch", TrainingSettings)
    except WxError as error:
        raise WxError(str(error).replace("The launch, line 1:", "The launch:")) from None


def setting_of(key: str) -> str:
    """The setting that an override changes: `model_options` for "model_options.width"."""
    return key.partition(".")[0]
