"""A user's own reader, which a source names as `module:name`."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from wx_assets.sources.model.protocol import Source
from wx_catalog.errors import WxError
from wx_catalog.hashing import file_hash
from wx_catalog.runtime.plugins import resolve


@dataclass(frozen=True)
class CustomReader:
    name: str
    home: Path
    hash: str  # Of its module, so that files are read again when the code changes.

    @classmethod
    def find(cls, name: str, home: Path) -> "CustomReader":
        module = inspect.getmodule(resolve("reader", name, home))
        path = getattr(module, "__file__", None)
        return cls(name, home, file_hash(Path(path)) if path else "")

    @contextmanager
    def opened(self, file: BinaryIO) -> Iterator[Source]:
        try:
            yield resolve("reader", self.name, self.home)(file)
        except (WxError, ConnectionError):
            raise
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise WxError(
                f"the reader {self.name} failed on it ({cause}). Correct one of them."
            ) from error
