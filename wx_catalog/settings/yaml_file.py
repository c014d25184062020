"""Reading a YAML file of settings into a pydantic model, with errors that name the line."""

import logging
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from wx_catalog.errors import WxError
from wx_catalog.storage.address import public_settings, without_secrets

Model = TypeVar("Model", bound=BaseModel)

_MAX_BYTES = 256 << 10
_MAX_VALUES = 200_000


def load_document(path: Path, model: type[Model]) -> Model:
    """Read a YAML file into `model`. Raises a `WxError` with a line for each mistake."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise WxError(f"{path}: cannot be read ({error.strerror}).") from error
    return parse_document(content, path, model)


def parse_document(content: bytes | str, origin: object, model: type[Model]) -> Model:
    """Read YAML text into `model`. Errors start with `origin`, such as a file or a flag."""
    if len(content) > _MAX_BYTES:
        raise WxError(f"{origin}: is over 256 KiB, the limit for settings. Is it the right file?")
    try:
        root = _parser().compose(content)  # The tree of nodes, which know their lines.
        _check_alias_expansion(origin, root)
        document = _parser().load(content)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise WxError(without_secrets(_syntax_message(origin, error))) from None
    for warning in _repeated_keys(origin, root):
        logging.getLogger(__name__).warning("warning: %s", warning)
    try:
        return model.model_validate({} if document is None else document)
    except ValidationError as error:
        messages = [_validation_message(origin, root, mistake) for mistake in error.errors()]
        raise WxError(without_secrets("\n".join(messages))) from None


class _DatesAsText(SafeConstructor):
    """Leaves dates as text: 30 February is a date in some calendars, so YAML must not judge."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _parser() -> YAML:
    parser = YAML(typ="safe", pure=True)  # YAML 1.2, in which a channel named `no` stays text.
    parser.Constructor = _DatesAsText
    return parser


def _check_alias_expansion(origin: object, root: Any) -> None:
    """Refuse aliases of aliases, which let a few lines stand for billions of values."""
    unvisited = [root]
    count = 1
    while unvisited:
        children = _children(unvisited.pop())
        unvisited += children
        count += len(children)
        if count > _MAX_VALUES:
            raise WxError(
                f"{origin}: its aliases expand to more than {_MAX_VALUES:,} values, the "
                "limit. Remove those that repeat each other."
            )


def _repeated_keys(origin: object, root: Any) -> list[str]:
    """A warning for each repeat that the parser lets pass: beside a `<<`, or as 850 and "850"."""
    warnings = []
    unvisited = [root]
    while unvisited:
        node = unvisited.pop()
        unvisited += _children(node)
        if not isinstance(node, MappingNode):
            continue
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                continue
            line = key.start_mark.line + 1
            if key.value in lines:
                warnings.append(
                    f"{origin}, line {line}: `{key.value}` is also set in line {lines[key.value]}, "
                    "which is ignored. Remove one of them."
                )
            lines[key.value] = line
    return list(dict.fromkeys(warnings))  # An alias leads to its mapping once more.


def _children(node: Any) -> list[Any]:
    if isinstance(node, MappingNode):
        return list(chain.from_iterable(node.value))
    if isinstance(node, SequenceNode):
        return node.value
    return []


def _syntax_message(origin: object, error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        cause = str(error).splitlines()[0]
        return f"{origin}: is not valid YAML ({cause}). Save it as plain text in UTF-8."
    return f"{origin}, line {mark.line + 1}: is not valid YAML: {getattr(error, 'problem', '')}."


def _validation_message(origin: object, root: Any, mistake: ErrorDetails) -> str:
    """One of pydantic's errors as "wx.yaml, line 4: datasets.era5.step: what is wrong."."""
    # The tags of unions, such as "<rule>", are in the location but not in the user's text.
    keys = [key for key in mistake["loc"] if not str(key).startswith("<")]
    if mistake["type"] == "missing":
        missing_key = keys.pop()
        problem = f"`{missing_key}:` is required"
    else:
        problem = _problem(mistake)
    if not problem.endswith((".", "?")):
        problem += "."
    unknown_key = mistake.get("ctx", {}).get("key")
    line = _line_of(root, [*keys, unknown_key])
    setting = ".".join(key for key in keys if isinstance(key, str))
    if not setting:
        return f"{origin}, line {line}: {problem}"
    return f"{origin}, line {line}: {setting}: {problem}"


def _problem(mistake: ErrorDetails) -> str:
    """What is wrong with a value. The words of wx's own validators are kept as they are."""
    text = mistake["msg"].removeprefix("Value error, ")
    if mistake["type"] in ("value_error", "unknown_key"):
        return text
    value = f"{public_settings(mistake['input'])!r:.60}"
    if mistake["type"] in ("model_type", "dict_type"):
        return f"expected lines of `key: value`, not {value}"
    return f"{text[0].lower()}{text[1:]}, not {value}"


def _line_of(node: Any, keys: Sequence[object]) -> int:
    """The line, from 1, that `keys` lead to. Levels that a short form leaves out are skipped."""
    line = 0
    for key in keys:
        if isinstance(node, MappingNode):
            for name, value in node.value:
                if name.value == str(key):
                    line = name.start_mark.line
                    node = value
                    break
        elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
    return line + 1
