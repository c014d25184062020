"""`file_fingerprints`: a hash of each source file's bytes, and how it is to be read."""

import stat
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import xxhash

from wx_assets.build.outcome import Outcome
from wx_assets.build.workers import run_all
from wx_assets.catalog.cache import Cache
from wx_assets.sources.discover import FoundFile
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import digest, publish
from wx_training.errors import WxError
from wx_training.progress import progress

Signature = list[int]


@dataclass(frozen=True)
class SourceFile(FoundFile):
    signature: Signature
    hash: str
    reading: str  # A digest of `options`.

    @property
    def key(self) -> list[str]:
        """All that decides what the file says. A yearly file's name gives its year."""
        return [self.hash, self.reading, self.path.name]

    def check_unchanged(self) -> None:
        if _signature(self) != self.signature:
            raise WxError(
                f"{self.label}: changed while it was read. "
                "Build again once it is completely written."
            )


def fingerprint(
    folder: DatasetFolder, found: Sequence[FoundFile]
) -> tuple[Outcome, list[SourceFile]]:
    cache = Cache(folder, "hashes")
    known: dict[str, Any] = cache.get_json("all") or {}
    signatures = dict(zip((file.label for file in found), run_all(_signature, found), strict=True))
    trusted = {name: entry for name, entry in known.items() if entry[0] == signatures.get(name)}
    hashes = {name: entry[1] for name, entry in trusted.items()}
    fresh = [file for file in found if file.label not in trusted]
    to_read = sum(signatures[file.label][0] for file in fresh)

    def hash_one(file: FoundFile) -> None:
        signature = signatures[file.label]
        settled = _wait_out_tick(signature)
        hashes[file.label] = _hash(file, advance)
        if settled:
            trusted[file.label] = [signature, hashes[file.label]]

    try:
        with progress("Hashing files", to_read, in_bytes=True) as advance:
            run_all(hash_one, fresh)
    finally:
        if trusted != known:
            cache.put_json("all", trusted)

    files, readings = [], {}
    for file in found:
        options = file.options.model_dump(exclude_none=True)
        readings[reading := digest(options)] = options
        facts = signatures[file.label], hashes[file.label], reading
        files.append(SourceFile(file.path, file.label, file.options, *facts))
    for file in files:
        file.check_unchanged()
    identity = {
        "kind": "file_fingerprints",
        "readings": readings,
        "files": {
            file.label: {"size": file.signature[0], "xxh3_128": file.hash, "reading": file.reading}
            for file in files
        },
    }
    artifact, reused = publish(folder.shelf("file_fingerprints"), identity, lambda _: {})
    return Outcome(artifact, reused, source_bytes_read=to_read), files


def _signature(file: FoundFile) -> Signature:
    try:
        status = file.path.stat()
    except OSError as error:
        raise _unreadable(file, error.strerror) from error
    if not stat.S_ISREG(status.st_mode):
        raise _unreadable(file, "not a regular file")
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _wait_out_tick(signature: Signature) -> bool:
    """Wait until a new write would get another ctime. False if the file's clock is ahead of ours.

    A file system that keeps whole seconds may tick every two; others tick with the kernel.
    """
    changed = signature[2]
    tick = 2.0 if changed % 10**9 == 0 else 0.02
    age = time.time() - changed / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)
    return age >= 0


def _hash(file: FoundFile, advance: Callable[[int], None]) -> str:
    hasher, block = xxhash.xxh3_128(), memoryview(bytearray(1 << 20))
    try:
        with file.path.open("rb", buffering=0) as stream:
            while size := stream.readinto(block):
                hasher.update(block[:size])
                advance(size)
    except OSError as error:
        raise _unreadable(file, error.strerror) from error
    return hasher.hexdigest()


def _unreadable(file: FoundFile, cause: str | None) -> WxError:
    return WxError(f"{file.label}: cannot be read ({cause}). Fix it, or move it out of the source.")
