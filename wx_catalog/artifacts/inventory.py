"""An artifact's inventory: the list of its files, with their sizes and hashes."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from wx_catalog.errors import REPAIR, WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import read_json, write_json

INVENTORY = "inventory.json"
POOL = "pool"

_HASH = re.compile(r"[0-9a-f]{32}")
_PLAIN_NAME = r"(?!\.+(?:/|$))[^/\\\x00-\x1f]{1,200}"  # Neither "." nor "..".
_PLAIN_PATH = re.compile(rf"{_PLAIN_NAME}(?:/{_PLAIN_NAME}){{0,20}}")


@dataclass(frozen=True)
class Inventory:
    """The list of an artifact's files, by relative path."""

    own: dict[str, tuple[int, str]]  # The files that only it has: size and XXH3-128.
    linked: dict[str, tuple[int, str]]  # Its links to shared shards: size and name in the pool.

    @classmethod
    def read(cls, folder: Path, advice: str = REPAIR) -> "Inventory":
        """Read the inventory in an artifact's folder, and verify its checksum."""
        path = folder / INVENTORY
        stored = read_json(path, advice)
        if isinstance(stored, dict):
            checksum = digest([stored.get("own"), stored.get("linked")])
            if checksum == stored.get("checksum"):
                return cls(stored["own"], stored["linked"])
        raise WxError(f"{path}: was changed after it was written. {advice}")

    @cached_property
    def files(self) -> dict[str, tuple[int, str]]:
        """All of the files, its own and the linked ones."""
        return self.own | self.linked

    def to_document(self) -> dict[str, Any]:
        """What its file holds, which includes a checksum."""
        return {"own": self.own, "linked": self.linked, "checksum": digest([self.own, self.linked])}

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
