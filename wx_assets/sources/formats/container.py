"""Reading the data files inside a container, such as a zip, as if they were one file.

To add a kind of container, write a class with the methods of `Container`, and an entry in
`FORMATS` in `detect.py` that hands it to `ContainerSource`. `zipped.py` is an example, and
`unpacked.py` gives random access to members that are compressed.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.found import naming_file
from wx_assets.sources.model.ignore import is_hidden, is_ignored
from wx_assets.sources.model.protocol import (
    Box,
    Contents,
    Piece,
    Source,
    Unmatched,
    unmatched_in_all,
)
from wx_catalog.errors import WxError

ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata", ".zarray")  # The files of Zarr's metadata.

# Recognizes the format of a member, given the open member and its path, and opens it as a source.
OpenMember = Callable[[BinaryIO, str], AbstractContextManager[Source]]


class Container(Protocol):
    """An open file that holds other files, its members."""

    kind: str  # What messages call it, such as "zip".
    member_paths: list[str]  # Of all members, in the file's order. That of a folder ends in "/".

    def open_member(self, number: int) -> BinaryIO:
        """The member at this index of `member_paths`, as a file in which seeking is cheap."""


def member_parts(path: str) -> list[str]:
    """The folders and the name in a member's path, which Windows may write with backslashes."""
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def is_data(path: str) -> bool:
    """Whether a member counts as data, by the rules for the files in a folder."""
    *folders, name = member_parts(path) or [""]
    is_folder = not name or path.endswith(("/", "\\"))
    in_hidden_folder = any(is_hidden(folder) for folder in folders if folder != "..")
    return not (is_folder or in_hidden_folder or is_ignored(name))


class ContainerSource(ExitStack):
    """The pieces of all data files in a container. Leaving its `with` block closes the members.

    A piece's address is `[the member's number, the piece's address in that member]`. Cache keys
    hash it, so its form must not change.
    """

    def __init__(self, container: Container, open_member: OpenMember) -> None:
        super().__init__()
        self._container = container
        self._open_member = open_member
        self._open_sources: dict[int, Source] = {}

    def describe(self) -> Contents:
        """Join what the members hold. Members that are no data, such as a README, are skipped."""
        pieces: list[Piece] = []
        refused: dict[str, str] = {}
        needs_setting: dict[str, bool] = {}
        notes: list[str] = []
        formats: list[str] = []
        unmatched: list[Unmatched] = []
        without_grid: list[str] = []
        only_if_named: dict[str, str] = {}
        lacks_extra = False
        for number in self._data_members():
            with self._opened(number) as source:
                contents = source.describe()
            for piece in contents.pieces:
                address = [number, piece.address or piece.name]
                pieces.append(piece.model_copy(update={"address": address}))
            for variable, cause in contents.refused.items():
                refused[variable] = cause
                needs_setting[variable] = variable in contents.need_a_setting
            notes += contents.notes
            unmatched.append(contents.unmatched)
            without_grid += contents.without_grid
            only_if_named |= contents.only_if_named
            lacks_extra |= contents.lacks_extra
            if contents.format not in formats:
                formats.append(contents.format)
        kind = self._container.kind
        if not formats:
            raise WxError(f"is a {kind} without data files. Move it out of the source.")
        return Contents(
            pieces=pieces,
            refused=refused,
            need_a_setting=[variable for variable in refused if needs_setting[variable]],
            notes=notes,
            unmatched=unmatched_in_all(unmatched),
            without_grid=without_grid,
            only_if_named=only_if_named,
            lacks_extra=lacks_extra,
            format=f"{kind} of {' and '.join(formats)}",
        )

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Read from the member that holds the piece, which stays open for further reads."""
        number, address_in_member = piece
        if number not in self._open_sources:
            self._open_sources[number] = self.enter_context(self._opened(number))
        self._open_sources[number].read(address_in_member, box, out)

    def _data_members(self) -> Iterator[int]:
        for number, path in enumerate(self._container.member_paths):
            if PurePosixPath(path).name in ("zarr.json", ".zgroup"):
                raise WxError("holds a Zarr store. Unpack it, or if it is a zip, name it `*.zip`.")
            if is_data(path):
                yield number

    @contextmanager
    def _opened(self, number: int) -> Iterator[Source]:
        path = self._container.member_paths[number]
        with naming_file(f"its member {path!r}"):
            file = self._container.open_member(number)
            with self._open_member(file, path) as source:
                yield source
