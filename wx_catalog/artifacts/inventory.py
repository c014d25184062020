"""An artifact's inventory: the list of its files, with their sizes and hashes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from wx_catalog.errors import REPAIR, WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import read_json, write_json

INVENTORY = "inventory.json"
POOL = "pool"

_HASH_DIGITS = 32
_HEX = re.compile(r"[0-9a-f]*")
_HASH = re.compile(r"[0-9a-f]{32}")
_PLAIN_NAME = r"(?!\.+(?:/|$))[^/\\\x00-\x1f]{1,200}"  # Neither "." nor "..".
_PLAIN_PATH = re.compile(rf"{_PLAIN_NAME}(?:/{_PLAIN_NAME}){{0,20}}")


Entry = tuple[int, str]  # A file's size, and its hash or its name in the pool.


class UnlinkedShards(NamedTuple):
    """The shards of a store that has too many to link. They lie only in the pool."""

    prefix: str  # The path that a shard has in Zarr, before its number and after it.
    suffix: str
    names: str  # Their names in the pool, in order and run together, which is quick to read.
    sizes: list[int]

    def name(self, number: int) -> str:
        """A shard's name in the pool."""
        return self.names[_HASH_DIGITS * number : _HASH_DIGITS * (number + 1)]

    def number(self, path: str) -> int | None:
        """The number of the shard with this path in Zarr. None for any other file."""
        digits = path.removeprefix(self.prefix).removesuffix(self.suffix)
        return int(digits) if digits.isdecimal() and path.startswith(self.prefix) else None

    def entries(self) -> Iterator[tuple[str, Entry]]:
        """Each shard's path in Zarr, with its size and its name in the pool."""
        for number, size in enumerate(self.sizes):
            yield f"{self.prefix}{number}{self.suffix}", (size, self.name(number))


@dataclass(frozen=True)
class Inventory:
    """The list of an artifact's files, by relative path."""

    own: dict[str, Entry]  # The files that only it has, with their XXH3-128.
    linked: dict[str, Entry]  # Its links to files of the pool.
    unlinked: UnlinkedShards | None = None

    @classmethod
    def read(cls, folder: Path, advice: str = REPAIR) -> "Inventory":
        """Read the inventory in an artifact's folder, and verify its checksum."""
        path = folder / INVENTORY
        stored = read_json(path, advice)
        with suppress(TypeError, KeyError):
            unlinked = UnlinkedShards(*stored["unlinked"]) if "unlinked" in stored else None
            inventory = cls(stored["own"], stored["linked"], unlinked)
            if inventory.to_document()["checksum"] == stored["checksum"]:
                return inventory
        raise WxError(f"{path}: was changed after it was written. {advice}")

    @cached_property
    def pooled(self) -> dict[str, Entry]:
        """The files that it has from the pool, linked or not."""
        return self.linked | dict(self.unlinked.entries() if self.unlinked else ())

    @cached_property
    def files(self) -> dict[str, Entry]:
        """All of the files, its own and those from the pool."""
        return self.own | self.pooled

    def entry(self, name: str) -> Entry:
        """One of `files`, without listing them all."""
        number = self.unlinked.number(name) if self.unlinked else None
        if self.unlinked and number is not None:
            return self.unlinked.sizes[number], self.unlinked.name(number)
        return self.own[name] if name in self.own else self.linked[name]

    def pooled_bytes(self, prefix: str = "") -> int:
        """The size of its unlinked shards, and of the links whose paths start with `prefix`."""
        linked = sum(size for name, (size, _) in self.linked.items() if name.startswith(prefix))
        return linked + sum(self.unlinked.sizes if self.unlinked else ())

    def with_sizes(self, sizes: Mapping[str, int]) -> "Inventory":
        """With these sizes, by name in the pool. Another Blosc may compress to other sizes."""
        linked = {path: (sizes.get(name, size), name) for path, (size, name) in self.linked.items()}
        unlinked = self.unlinked
        if unlinked is not None:
            new_sizes = [sizes.get(name, size) for _, (size, name) in unlinked.entries()]
            unlinked = unlinked._replace(sizes=new_sizes)
        return Inventory(self.own, linked, unlinked)

    def to_document(self) -> dict[str, Any]:
        """What its file holds, which includes a checksum."""
        lists: dict[str, Any] = {"own": self.own, "linked": self.linked}
        if self.unlinked is not None:
            lists["unlinked"] = self.unlinked
        return lists | {"checksum": digest(list(lists.values()))}

    def check_foreign(self, origin: object) -> None:
        """Refuse another catalog's inventory as `check_listed_files` does."""
        check_listed_files(self.own, origin)
        check_listed_files(self.linked, origin)
        match self.unlinked:
            case None:
                return
            case [str(prefix), str(suffix), str(names), list(sizes)]:
                check_plain_path(f"{prefix}0{suffix}", origin)
                are_hashes = len(names) == _HASH_DIGITS * len(sizes) and _HEX.fullmatch(names)
                if are_hashes and all(isinstance(size, int) and size >= 0 for size in sizes):
                    return
        raise WxError(f"{origin}: has no proper list of shards. It is damaged or not from wx.")

    def write(self, folder: Path) -> None:
        """Write it into an artifact's folder."""
        write_json(folder / INVENTORY, self.to_document())


def check_listed_files(files: Any, origin: object) -> None:
    """Refuse another catalog's list of files, unless each has a size, a hash and a plain path.

    Nothing on such a list can lead out of the folder to which it is copied.
    """
    if not isinstance(files, dict):
        raise WxError(f"{origin}: is no list of files, so it is damaged or not from wx.")
    for name, entry in files.items():
        check_plain_path(name, origin)
        match entry:
            case [int(size), str(file_hash)] if size >= 0 and _HASH.fullmatch(file_hash):
                continue
        raise WxError(f"{origin}: gives {name!r} no size and hash. It is damaged or not from wx.")


def check_plain_path(name: str, origin: object) -> None:
    """Refuse a relative path that wx would not write, such as one with `..`."""
    if not _PLAIN_PATH.fullmatch(name):
        raise WxError(f"{origin}: lists the file {name[:80]!r}, which wx never writes. Remove it.")


def pooled_name(content_hash: str) -> str:
    """The path, within a dataset's folder, of a file that is named by its content."""
    return f"{POOL}/{content_hash[:2]}/{content_hash}"
