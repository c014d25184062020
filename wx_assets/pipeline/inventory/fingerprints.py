"""`file_fingerprints`: a hash of each source file's bytes, and how it is to be read."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.sources.file import File
from wx_assets.sources.model.found import FoundFile, naming_file
from wx_assets.sources.model.places import UNUSABLE
from wx_catalog.artifacts.manifest import publish
from wx_catalog.hashing import digest
from wx_catalog.reuse.cache import Cache, CachedMapping
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.client import FileStatus

_STAT = "stat-"  # Starts a stand-in for a hash.
_LEDGER = "hashes"


@dataclass(frozen=True, eq=False)
class SourceFile(FoundFile):
    hash: str
    reading: str  # A digest of `options`.

    @property
    def size(self) -> int:
        return self.content.status.size

    @property
    def bytes_to_hash(self) -> int:
        return 0 if self.hash or self.content.is_tagged else self.size

    def content_hash(self, advance: Callable[[int], None]) -> str:
        with naming_file(self.label):
            return self.content.hash(advance)


def fingerprint(
    context: BuildContext, found: Sequence[FoundFile], mode: str
) -> tuple[StageResult, list[SourceFile]]:
    """`mode` is content, stat or rehash."""
    with CachedMapping(context.cache, _LEDGER) as ledger:
        files = {file.label: file for file in _known(ledger, found, mode)}
        fresh = [file for file in files.values() if not file.hash]
        to_read = 0 if mode == "stat" else sum(file.bytes_to_hash for file in fresh)

        def take(file: SourceFile) -> SourceFile:
            links = file.content.find_links(file.options) if isinstance(file.content, File) else []
            file = _linked(file, links)
            settled = _wait_out_tick(status := file.content.status)
            if mode == "stat" and status != UNUSABLE and not file.content.is_tagged:
                nonce = None if settled else uuid.uuid4().hex
                hashed = _STAT + digest([file.label, status[:3], nonce], 27)
            else:
                hashed = file.content_hash(advance)
            if settled:
                ledger.put(file.label, [list(status), hashed, links])
            return replace(file, hash=hashed)

        with progress("Hashing files", to_read, in_bytes=True) as advance:
            for _, file in context.workers.run(take, fresh, Workload("", local=True)):
                files[file.label] = file
        ledger.keep_only(files)
    artifact_dir = context.folder.artifact_dir("file_fingerprints")
    artifact, reused = publish(artifact_dir, identity([*files.values()]), lambda _: {})
    return StageResult(artifact, reused, source_bytes_read=to_read), [*files.values()]


def identity(files: Sequence[SourceFile]) -> dict[str, Any]:
    examples = {file.reading: file for file in files}
    return {
        "kind": "file_fingerprints",
        "readings": {reading: _options(file) for reading, file in examples.items()},
        "files": {
            file.label: {"size": file.size, "hash": file.hash, "reading": file.reading}
            for file in files
        },
    }


def known_files(cache: Cache, found: Sequence[FoundFile], mode: str) -> list[SourceFile]:
    """From the files' status alone. The hash is empty where it must be taken again."""
    return _known(CachedMapping(cache, _LEDGER), found, mode)


def _known(ledger: CachedMapping, found: Sequence[FoundFile], mode: str) -> list[SourceFile]:
    files, readings = [], dict[int, str]()
    for each in found:
        status, hashed, links = ledger.get(each.label) or (None, "", [])
        if (reading := readings.get(id(each.options))) is None:
            reading = readings[id(each.options)] = digest(_options(each))
        file = _linked(SourceFile(each.label, each.options, each.content, hashed, reading), links)
        is_weak = mode == "rehash" or (mode != "stat" and hashed.startswith(_STAT))
        is_known = status == list(file.content.status) and not is_weak
        files.append(file if is_known else replace(file, hash=""))
    return files


def _linked(file: SourceFile, links: list[str]) -> SourceFile:
    if isinstance(file.content, File) and (links or file.content.linked):
        return replace(file, content=file.content.with_links(links))
    return file


def _options(file: FoundFile) -> dict[str, Any]:
    return file.options.model_dump(exclude_none=True)


def _wait_out_tick(status: FileStatus) -> bool:
    """Wait until a new write would change the status. False if that cannot be relied on.

    A file system that keeps whole seconds may tick every two; others tick with the kernel.
    """
    tick = 2.0 if status.changed % 10**9 == 0 else 0.02
    age = time.time() - status.changed / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)
    return age >= 0 and status.stamp != ""
