"""Reading a YAML file into a model, with errors that name the line."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from wx_catalog.errors import WxError

Model = TypeVar("Model", bound=BaseModel)

_MOST_BYTES = 256 << 10
_MOST_VALUES = 200_000


class _DatesAsText(SafeConstructor):
    """30 February is a date in some calendars, so YAML must not judge dates."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _parser() -> YAML:
    parser = YAML(typ="safe", pure=True)  # YAML 1.2, in which a channel named `no` stays text.
    parser.Constructor = _DatesAsText
    return parser


def load_document(path: Path, model: type[Model]) -> Model:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise WxError(f"{path}: cannot be read ({error.strerror}).") from error
    return parse_document(content, path, model)


def parse_document(content: bytes | str, origin: object, model: type[Model]) -> Model:
    if len(content) > _MOST_BYTES:
        raise WxError(f"{origin}: is over 256 KiB, the limit for settings. Is it the right file?")
    try:
        root = _parser().compose(content)
        _check_expansion(origin, root)
        document = _parser().load(content)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise WxError(_syntax_message(origin, error)) from error
    try:
        return model.model_validate({} if document is None else document)
    except ValidationError as error:
        raise WxError("\n".join(_message(origin, root, each) for each in error.errors())) from None


def _check_expansion(origin: object, root: Any) -> None:
    """Aliases of aliases let a few lines stand for billions of values."""
    waiting, count = [root], 1
    while waiting:
        if isinstance(node := waiting.pop(), MappingNode | SequenceNode):
            inner = [*chain(*node.value)] if isinstance(node, MappingNode) else node.value
            waiting += inner
            if (count := count + len(inner)) > _MOST_VALUES:
                raise WxError(
                    f"{origin}: its aliases expand to more than {_MOST_VALUES:,} values, the "
                    "limit. Remove those that repeat each other."
                )


def _syntax_message(path: object, error: Exception) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        cause = str(error).splitlines()[0]
        return f"{path}: is not valid YAML ({cause}). Save it as plain text in UTF-8."
    return f"{path}, line {mark.line + 1}: is not valid YAML: {getattr(error, 'problem', '')}."


def _message(path: object, root: Any, error: ErrorDetails) -> str:
    keys = [key for key in error["loc"] if not str(key).startswith("<")]
    text = error["msg"].removeprefix("Value error, ")
    if error["type"] == "missing":
        text = f"`{keys.pop()}:` is required"
    elif error["type"] in ("model_type", "dict_type"):
        text = f"expected lines of `key: value`, not {error['input']!r:.60}"
    elif error["type"] not in ("value_error", "unknown_key"):
        text = f"{text[0].lower()}{text[1:]}, not {error['input']!r:.60}"
    line = _line_of(root, [*keys, error.get("ctx", {}).get("key")])
    place = ".".join(key for key in keys if isinstance(key, str))
    full_stop = "" if text.endswith((".", "?")) else "."
    return f"{path}, line {line}: {place + ': ' if place else ''}{text}{full_stop}"


def _line_of(node: Any, keys: Sequence[object]) -> int:
    """Follow `keys` as far as the text goes: a short form leaves some levels out."""
    line = 0
    for key in keys:
        if isinstance(node, MappingNode):
            for name, value in node.value:
                if name.value == str(key):
                    line, node = name.start_mark.line, value
                    break
        elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
    return line + 1
