"""A user's own reader for a format that wx lacks, named in wx.yaml as `reader: module:name`."""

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
    """A reference to a user's reader, which each worker process imports for itself."""

    name: str  # As `module:name`.
    project_root: Path  # The folder of wx.yaml, where the module may lie.
    hash: str  # Of its module, so that files are read again when the code changes.

    @classmethod
    def find(cls, name: str, project_root: Path) -> "CustomReader":
        """Import the reader, and hash the file that defines it."""
        module = inspect.getmodule(resolve("reader", name, project_root))
        path = getattr(module, "__file__", None)
        return cls(name, project_root, file_hash(Path(path)) if path else "")

    @contextmanager
    def opened(self, file: BinaryIO) -> Iterator[Source]:
        """Open a file with the reader. An exception in the block is blamed on one of the two."""
        try:
            reader = resolve("reader", self.name, self.project_root)
            yield reader(file)
        except (WxError, ConnectionError):
            raise
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise WxError(
                f"the reader {self.name} failed on it ({cause}). Correct one of them."
            ) from error
