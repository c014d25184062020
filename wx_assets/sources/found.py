"""A source file as a build knows it: a label, the options to read it with, and its content."""

import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.protocol import Contents, Source
from wx_training.errors import WxError
from wx_training.remote.client import Status

# What libraries raise for a file that is not as they expect.
DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, OverflowError),
    *(AttributeError, NotImplementedError, struct.error, zipfile.BadZipFile, zlib.error),
)


class UnreadableError(WxError):
    """A line for each file. A build goes on to name the others."""


class ChangedError(WxError):
    """A file is no longer what was fingerprinted. The build starts over, a few times."""

    def __str__(self) -> str:
        return f"{self.args[0]}: keeps changing while it is read. Build again once it is complete."


class Content(Protocol):
    """Hashing or reading raises ChangedError, unless `status` still holds afterwards."""

    @property
    def status(self) -> Status: ...

    @property
    def is_tagged(self) -> bool:
        """Whether its hash comes from a store's own records, so that no bytes are read for it."""

    @property
    def contents(self) -> Contents | None:
        """Where finding it has already described it."""

    def hash(self, advance: Callable[[int], None]) -> str: ...

    def opened(self, options: ReadOptions) -> AbstractContextManager[Source]: ...


@dataclass(frozen=True, eq=False)
class FoundFile:
    label: str  # The path as the user would write it in wx.yaml.
    options: ReadOptions
    content: Content

    @contextmanager
    def opened(self) -> Iterator[Source]:
        with naming(self.label), self.content.opened(self.options) as source:
            yield source


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Whatever goes wrong in the block becomes an error that names the file."""
    try:
        yield
    except ChangedError:
        raise ChangedError(label) from None
    except WxError as error:
        raise UnreadableError(f"{label}: {str(error).removesuffix('.')}.") from error
    except (ConnectionError, PermissionError) as error:
        raise UnreadableError(
            f"{label}: cannot be read ({error.strerror}). Fix that, and build again."
        ) from error
    except DAMAGE as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise UnreadableError(
            f"{label}: cannot be read ({cause}). If it is damaged or cut short, "
            "fetch it again or move it out of the source."
        ) from error
