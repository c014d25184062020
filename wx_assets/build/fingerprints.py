"""`file_fingerprints`: a hash of each source file's bytes, and how it is to be read."""

import stat
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import xxhash

from wx_assets.build.outcome import Outcome
from wx_assets.build.workers import Load, Workers
from wx_assets.catalog.cache import Cache, Ledger
from wx_assets.sources.discover import FoundFile
from wx_assets.sources.formats import UnreadableError, open_source
from wx_assets.sources.protocol import Source
from wx_training.artifacts.manifest import digest, publish
from wx_training.errors import WxError
from wx_training.progress import progress

Signature = list[int]  # Size, mtime, ctime and inode.

_STAT = "stat-"  # Starts a stand-in for a hash.
_UNUSABLE = [0, 0, 0, 0]  # The signature of what is no readable file.


class ChangedError(WxError):
    """A file is no longer what was fingerprinted. The build starts over, a few times."""

    def __str__(self) -> str:
        return f"{self.args[0]}: keeps changing while it is read. Build again once it is complete."


@dataclass(frozen=True)
class SourceFile(FoundFile):
    signature: Signature
    hash: str
    reading: str  # A digest of `options`.

    @contextmanager
    def opened(self) -> Iterator[Source]:
        """What was read counts only if the file stayed the same. So does a failure to read."""
        try:
            with open_source(self.path, self.label, self.options) as source:
                yield source
        finally:
            _check_unchanged(self, self.signature)


def fingerprint(
    cache: Cache, found: Sequence[FoundFile], workers: Workers, mode: str
) -> tuple[Outcome, list[SourceFile]]:
    """`mode` is content, stat or rehash."""
    with Ledger(cache, "hashes") as ledger:
        files = known_files(ledger, found, mode)
        fresh = [file for file in files if not file.hash]
        to_read = 0 if mode == "stat" else sum(file.signature[0] for file in fresh)
        hashes = {}

        def take(file: SourceFile) -> None:
            settled = _wait_out_tick(file.signature)
            if mode == "stat" and file.signature != _UNUSABLE:
                nonce = None if settled else uuid.uuid4().hex
                hashes[file.label] = _STAT + digest([file.label, file.signature[:3], nonce], 27)
            else:
                hashes[file.label] = content_hash(file, advance)
            if settled:
                ledger.put(file.label, [file.signature, hashes[file.label]])

        with progress("Hashing files", to_read, in_bytes=True) as advance:
            list(workers.run(take, fresh, Load("", local=True)))
        ledger.keep_only(file.label for file in files)
    files = [f if f.hash else replace(f, hash=hashes[f.label]) for f in files]
    shelf = cache.folder.shelf("file_fingerprints")
    artifact, reused = publish(shelf, identity(files), lambda _: {})
    return Outcome(artifact, reused, source_bytes_read=to_read), files


def known_files(ledger: Ledger | None, found: Sequence[FoundFile], mode: str) -> list[SourceFile]:
    """From the files' status alone. The hash is empty where it must be taken again."""
    files, readings = [], dict[int, str]()
    for file in found:
        signature = _signature(file)
        known, hashed = (ledger and ledger.get(file.label)) or (None, "")
        if known != signature or mode == "rehash" or (mode != "stat" and hashed.startswith(_STAT)):
            hashed = ""
        if (reading := readings.get(id(file.options))) is None:
            reading = readings[id(file.options)] = digest(_options(file))
        files.append(SourceFile(file.path, file.label, file.options, signature, hashed, reading))
    return files


def identity(files: Sequence[SourceFile]) -> dict[str, Any]:
    examples = {file.reading: file for file in files}
    return {
        "kind": "file_fingerprints",
        "readings": {reading: _options(file) for reading, file in examples.items()},
        "files": {
            file.label: {"size": file.signature[0], "hash": file.hash, "reading": file.reading}
            for file in files
        },
    }


def content_hash(file: SourceFile, advance: Callable[[int], None]) -> str:
    hasher, block = xxhash.xxh3_128(), memoryview(bytearray(min(file.signature[0] + 1, 1 << 19)))
    try:
        if file.signature == _UNUSABLE:
            file.path.stat()
            raise OSError(0, "not a regular file")
        with file.path.open("rb", buffering=0) as stream:
            while size := stream.readinto(block):
                hasher.update(block[:size])
                advance(size)
    except OSError as error:
        raise UnreadableError(
            f"{file.label}: cannot be read ({error.strerror}). "
            "Fix it, or move it out of the source."
        ) from error
    finally:
        _check_unchanged(file, file.signature)
    return hasher.hexdigest()


def _options(file: FoundFile) -> dict[str, Any]:
    return file.options.model_dump(exclude_none=True)


def _signature(file: FoundFile) -> Signature:
    try:
        status = file.path.stat()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not file.path.is_symlink():
            raise ChangedError(file.label) from None
        return _UNUSABLE
    if not stat.S_ISREG(status.st_mode):
        return _UNUSABLE
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _check_unchanged(file: FoundFile, signature: Signature) -> None:
    if _signature(file) != signature:
        raise ChangedError(file.label)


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
