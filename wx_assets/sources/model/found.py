"""A source file as a build knows it, and the errors that name a file that cannot be read.

A "file" here is whatever is fingerprinted and read as one unit: a real file, or a block of time
steps in a Zarr store or in another wx dataset.
"""

import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.protocol import Contents, Source
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.storage.status import FileStatus

# What libraries raise for a file that is not as they expect.
DAMAGE_ERRORS = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, OverflowError),
    *(AttributeError, NotImplementedError, struct.error, zipfile.BadZipFile, zlib.error),
)
_MAX_OPEN_FILES = 4


class FileContent(Protocol):
    """The data of a source file, in the state in which it was found.

    Hashing or reading raises ChangedError, unless `status` still holds afterwards.
    """

    @property
    def status(self) -> FileStatus:
        """Its size and stamp when it was found."""

    @property
    def is_tagged(self) -> bool:
        """Whether its hash comes from a store's own records, so that no bytes are read for it."""

    @property
    def contents(self) -> Contents | None:
        """Its description, if finding it has already given one."""

    def hash(self, advance: Callable[[int], None]) -> str:
        """Its fingerprint. `advance` is told the size of each block of bytes that is read."""

    def opened(self, options: ReadOptions) -> AbstractContextManager[Source]:
        """Open it, to describe it or to read values."""


@dataclass(frozen=True, eq=False)
class FoundFile:
    """A source file, with the options to read it with."""

    label: str  # The path as the user would write it in wx.yaml.
    options: ReadOptions
    content: FileContent
    # Warnings about what the search left out. The first file of a dataset has them all.
    search_notes: tuple[str, ...] = field(default=(), kw_only=True)

    @contextmanager
    def opened(self) -> Iterator[Source]:
        """Open the file. Any error in the block names it."""
        with naming_file(self.label), self.content.opened(self.options) as source:
            yield source


class OpenFiles:
    """Keeps the last few files of one task open: opening NetCDF-4 takes as long as reading 30 MB.

    Only `close` finds out whether one of them has changed meanwhile.
    """

    def __init__(self) -> None:
        self._open: dict[FoundFile, tuple[ExitStack, Source]] = {}  # The longest unused first.

    @contextmanager
    def opened(self, file: FoundFile) -> Iterator[Source]:
        """Like `file.opened()`, but the file stays open unless the block fails."""
        stack, source = self._open.pop(file, (ExitStack(), None))
        with stack:
            if source is None:
                source = stack.enter_context(file.opened())
            yield source
            self._open[file] = stack.pop_all(), source
        if len(self._open) > _MAX_OPEN_FILES:
            stack, _ = self._open.pop(next(iter(self._open)))
            stack.close()

    def close(self) -> None:
        """Close all of them."""
        with ExitStack() as closing:
            for stack, _ in self._open.values():
                closing.callback(stack.close)  # So that no file is named in another's error.


class FileFault(NamedTuple):
    """Why one source file cannot be read."""

    label: str
    cause: str  # With the next step, in whole sentences.
    needs_setting: bool = False  # Whether the cause names a setting that settles it.

    def __str__(self) -> str:
        return f"{self.label}: {self.cause}"


class UnreadableError(WxError):
    """Some source files cannot be read. A build goes on after one, to name the others too."""

    def __init__(self, faults: Sequence[FileFault]) -> None:
        super().__init__(list(faults))  # So that it can be sent from one process to another.
        self.faults = list(faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class ChangedError(WxError):
    """A file is no longer what was fingerprinted. The build starts over, a few times."""

    def __str__(self) -> str:
        return f"{self.args[0]}: keeps changing while it is read. Build again once it is complete."


def needs_setting(error: WxError) -> bool:
    """Whether a setting in wx.yaml settles this refusal, or that of one of the files in it."""
    if isinstance(error, UnreadableError):
        return any(fault.needs_setting for fault in error.faults)
    return isinstance(error, SettingNeededError)


@contextmanager
def naming_file(label: str) -> Iterator[None]:
    """Turn whatever goes wrong in the block into an error that names the file."""
    try:
        yield
    except ChangedError:
        raise ChangedError(label) from None
    except WxError as error:
        cause = f"{str(error).removesuffix('.')}."
        raise UnreadableError([FileFault(label, cause, needs_setting(error))]) from error
    except (ConnectionError, PermissionError) as error:
        cause = f"cannot be read ({error.strerror}). Fix that, and build again."
        raise UnreadableError([FileFault(label, cause)]) from error
    except DAMAGE_ERRORS as error:
        reason = str(getattr(error, "strerror", None) or error)
        cause = (
            f"cannot be read ({' '.join(reason.split())}). If it is damaged or cut short, "
            "fetch it again or move it out of the source."
        )
        raise UnreadableError([FileFault(label, cause)]) from error
