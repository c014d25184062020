"""The `file_fingerprints` stage: a hash of each source file's bytes, and of how it is to be read.

Everything that a build caches about a file is keyed by these two hashes. A file is hashed again
only when its status (size, times and inode) changes. The `mode` of the functions here is one of:

- "content": hash the bytes.
- "stat": trust the status, and let a digest of it stand in for the hash.
- "rehash": hash the bytes again, whatever the status says.
"""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.sources.file import File
from wx_assets.sources.model.found import FoundFile, naming_file
from wx_assets.sources.remote.downloads import Downloads
from wx_assets.sources.remote.remote_object import is_remote
from wx_catalog.artifacts.manifest import publish
from wx_catalog.hashing import digest
from wx_catalog.reuse.cache import Cache, CachedMapping
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.status import UNUSABLE, FileStatus

_STAT_PREFIX = "stat-"  # Starts a stand-in for a hash.
_SAVED_HASHES = "hashes"  # The cache entry with `[status, hash, linked files]` for each label.
_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".tgz", ".bz2", ".xz")


@dataclass(frozen=True, eq=False)
class SourceFile(FoundFile):
    """A source file with its fingerprint."""

    hash: str  # Of its content. Empty until it is taken.
    reading: str  # A digest of `options`.

    @property
    def size(self) -> int:
        """In bytes, with the files that it links to."""
        return self.content.status.size

    @property
    def bytes_to_hash(self) -> int:
        """How much hashing it would read: nothing if its hash is known, or a server gives one."""
        return 0 if self.hash or self.content.is_tagged else self.size

    @property
    def is_remote(self) -> bool:
        """Whether it is fetched through the build's downloads, which count its bytes."""
        return is_remote(self.content)

    @property
    def prefers_threads(self) -> bool:
        """Whether it is compressed as a whole, so that each process would unpack it again."""
        return self.label.lower().endswith(_COMPRESSED_SUFFIXES)

    def content_hash(self, advance: Callable[[int], None]) -> str:
        """Hash the content, and tell `advance` of each number of bytes read."""
        with naming_file(self.label):
            return self.content.hash(advance)


def fingerprint(
    context: BuildContext, found: Sequence[FoundFile], mode: str
) -> tuple[StageResult, list[SourceFile]]:
    """Hash the files that are new or changed, and publish the list of all with their hashes."""
    found = [_with_downloads(file, context.downloads) for file in found]
    with CachedMapping(context.cache, _SAVED_HASHES) as saved:
        by_label = {file.label: file for file in _with_saved_hashes(saved, found, mode)}
        unhashed = [file for file in by_label.values() if not file.hash]
        remote = sum(file.bytes_to_hash for file in unhashed if file.is_remote)
        local = 0 if mode == "stat" else sum(file.bytes_to_hash for file in unhashed) - remote
        load = Workload("", local=True, waits=remote > 0)
        with progress("Hashing files", local + remote, in_bytes=True) as advance:
            hash_file = partial(_with_new_hash, saved=saved, mode=mode, advance=advance)
            for _, file in context.workers.run(hash_file, unhashed, load):
                by_label[file.label] = file
        saved.keep_only(by_label)
    files = list(by_label.values())
    artifact_dir = context.folder.artifact_dir("file_fingerprints")
    artifact, reused = publish(artifact_dir, identity(files), lambda _: {})
    notes = [note for file in found for note in file.search_notes]
    bytes_read = local + context.take_bytes_fetched()
    return StageResult(artifact, reused, source_bytes_read=bytes_read, warnings=notes), files


def identity(files: Sequence[SourceFile]) -> dict[str, Any]:
    """What the `file_fingerprints` artifact records of these files. Its version hashes this."""
    file_by_reading = {file.reading: file for file in files}
    return {
        "kind": "file_fingerprints",
        "readings": {reading: file.options.identity() for reading, file in file_by_reading.items()},
        "files": {
            file.label: {"size": file.size, "hash": file.hash, "reading": file.reading}
            for file in files
        },
    }


def files_with_saved_hashes(
    cache: Cache, found: Sequence[FoundFile], mode: str
) -> list[SourceFile]:
    """The files with their saved hashes, reading none. A hash is empty if it is out of date."""
    return _with_saved_hashes(CachedMapping(cache, _SAVED_HASHES), found, mode)


def _with_saved_hashes(
    saved: CachedMapping, found: Sequence[FoundFile], mode: str
) -> list[SourceFile]:
    files = []
    readings: dict[int, str] = {}  # Thousands of files share one object of options.
    for found_file in found:
        label, options = found_file.label, found_file.options
        if id(options) not in readings:
            readings[id(options)] = digest(found_file.options.identity())
        saved_status, saved_hash, links = saved.get(label) or (None, "", [])
        file = SourceFile(label, options, found_file.content, saved_hash, readings[id(options)])
        file = _with_links(file, links)
        is_stand_in = saved_hash.startswith(_STAT_PREFIX)
        is_distrusted = mode == "rehash" or (mode != "stat" and is_stand_in)
        if is_distrusted or saved_status != list(file.content.status):
            file = replace(file, hash="")
        files.append(file)
    return files


def _with_new_hash(
    file: SourceFile, saved: CachedMapping, mode: str, advance: Callable[[int], None]
) -> SourceFile:
    """Take a file's hash, and save it if the next change is sure to show in the file's status."""
    links = file.content.find_links(file.options) if isinstance(file.content, File) else []
    file = _with_links(file, links)
    status = file.content.status
    if status.stamp == "":
        return _with_guarded_reads(file, advance)
    status_is_reliable = _wait_for_clock_tick(status)
    if mode == "stat" and status != UNUSABLE and not file.content.is_tagged:
        nonce = None if status_is_reliable else uuid.uuid4().hex
        new_hash = _STAT_PREFIX + digest([file.label, status[:3], nonce], 27)
    else:
        new_hash = file.content_hash(advance)
    if status_is_reliable:
        saved.put(file.label, [list(status), new_hash, links])
    return replace(file, hash=new_hash)


def _with_downloads(file: FoundFile, downloads: Downloads | None) -> FoundFile:
    if downloads is None or not is_remote(file.content):
        return file
    return replace(file, content=file.content.with_downloads(downloads))


def _with_guarded_reads(file: SourceFile, advance: Callable[[int], None]) -> SourceFile:
    """Hash a remote file that has no stamp, and see to it that reads notice if it is replaced."""
    assert is_remote(file.content)
    with naming_file(file.label):
        file = replace(file, content=file.content.with_block_hashes(advance))
    return replace(file, hash=file.content_hash(advance))


def _with_links(file: SourceFile, links: list[str]) -> SourceFile:
    """`links` are the paths of the other files in which a virtual HDF5 dataset keeps values."""
    if isinstance(file.content, File) and (links or file.content.linked):
        return replace(file, content=file.content.with_links(links))
    return file


def _wait_for_clock_tick(status: FileStatus) -> bool:
    """Wait until a new write would change the status. False if that cannot be relied on.

    A file system that keeps whole seconds may tick every two; others tick with the kernel.
    """
    keeps_whole_seconds = status.changed % 10**9 == 0
    tick = 2.0 if keeps_whole_seconds else 0.02
    age = time.time() - status.changed / 1e9
    if 0 <= age < tick:
        time.sleep(tick - age)
    return age >= 0
