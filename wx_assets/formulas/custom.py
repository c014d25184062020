"""A user's own function for a derived channel, named in wx.yaml as `function: module:name`."""

import inspect
import json
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from wx_assets.formulas.evaluation import Field32, store_finite
from wx_catalog.errors import WxError
from wx_catalog.hashing import file_hash
from wx_catalog.runtime.plugins import resolve

_IMPORTING = threading.Lock()


@dataclass(frozen=True)
class CustomCalculation:
    """A reference to a user's function, which each worker process imports for itself.

    The function gets one time step at a time, so that it cannot depend on how steps are batched.
    """

    name: str  # As `module:name`.
    project_root: Path  # The folder of wx.yaml, where the module may lie.
    hashes: tuple[str, ...]  # Of its code, so that the channel is made again when that changes.
    keywords: str  # As JSON.

    @classmethod
    def find(
        cls,
        name: str,
        project_root: Path,
        input_count: int,
        options: Mapping[str, Any],
        level: float | None,
    ) -> "CustomCalculation":
        """Import the function, check that it takes its arguments, and hash its module."""
        hashes = code_hashes(name, project_root)
        function = _load(name, project_root, hashes[0])
        keywords = _checked_keywords(name, function, input_count, options, level)
        return cls(name, project_root, hashes, json.dumps(keywords))

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the values, besides the inputs."""
        options = json.loads(self.keywords)
        return {"function": self.name, "code": list(self.hashes), "options": options}

    def __call__(self, fields: Sequence[Field32], out: Field32) -> None:
        """Compute one time step into `out`."""
        function = _load(self.name, self.project_root, self.hashes[0])
        target = out[0] if len(out) == 1 else out  # Users see a point grid with one axis.
        copies = [field.reshape(target.shape).copy() for field in fields]
        try:
            result = np.ma.asarray(function(*copies, **json.loads(self.keywords)))
        except (Exception, SystemExit) as error:
            raise WxError(
                f"The function {self.name} failed ({_cause(error)}). Correct it."
            ) from error
        if result.dtype.kind not in "biuf" or result.shape != target.shape:
            raise WxError(
                f"The function {self.name} gave {result.dtype} of shape {result.shape}. "
                f"Have it return an array of numbers with its inputs' shape, {target.shape}."
            )
        store_finite(np.where(result.mask, np.nan, result.data), target)


def code_hashes(name: str, project_root: Path) -> tuple[str, str]:
    """Hash the module that `name` names if it lies beside wx.yaml, and the one that defines it."""
    own_hash = _hash_of_own_module(name, project_root)
    function = _load(name, project_root, own_hash)
    defining_file = getattr(inspect.getmodule(function), "__file__", None)
    defining_hash = file_hash(Path(defining_file)) if defining_file else ""
    return own_hash, defining_hash


def _checked_keywords(
    name: str,
    function: Callable[..., Any],
    input_count: int,
    options: Mapping[str, Any],
    level: float | None,
) -> dict[str, Any]:
    """The options, with the level if the function has a parameter for it."""
    keywords = dict(sorted(options.items()))
    try:
        signature = inspect.signature(function)
    except ValueError:  # As for many compiled functions.
        return keywords
    if "level" in list(signature.parameters)[input_count:] and level is not None:
        keywords.setdefault("level", level)
    try:
        signature.bind(*range(input_count), **keywords)
    except TypeError as error:
        raise WxError(
            f"{name} cannot take its arguments ({error}). Check `inputs` and `options`."
        ) from None
    return keywords


def _own_module(name: str, project_root: Path) -> Path:
    return project_root / f"{name.partition(':')[0]}.py"


def _hash_of_own_module(name: str, project_root: Path) -> str:
    """The hash of the module if it lies beside wx.yaml, and else ""."""
    path = _own_module(name, project_root)
    return file_hash(path) if path.is_file() else ""


@cache
def _load(name: str, project_root: Path, own_hash: str) -> Callable[..., Any]:
    try:
        with _IMPORTING:
            if own_hash:
                module = _run_module(_own_module(name, project_root), own_hash)
                function = attrgetter(name.partition(":")[2])(module)
            else:
                function = resolve("function", name, project_root)
    except WxError:
        raise
    except (Exception, SystemExit) as error:
        raise WxError(f"{name} cannot be imported ({_cause(error)}). Correct it.") from error
    if not callable(function):
        raise WxError(f"{name} is no function. Name one, as module:name.")
    return function


@cache
def _run_module(path: Path, expected_hash: str) -> ModuleType:
    """Load a module from its text. `import` would give a notebook the code from before an edit."""
    code = path.read_bytes()
    if file_hash(path) != expected_hash:
        raise WxError(f"{path} changed during the build. Build again.")
    if str(path.parent) not in sys.path:  # For the modules that it imports.
        sys.path.append(str(path.parent))
    module = ModuleType(f"{path.stem}_{expected_hash}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(code, path, "exec"), vars(module))
    return module


def _cause(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
