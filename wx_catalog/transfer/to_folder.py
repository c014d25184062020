"""Copying into a catalog in a folder, which afterwards is as if the version had been built there.

Shards go into the pool as they come. Other files gather in hidden folders with fixed names, so that
a copy which was killed finds them again.
"""

import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact, put_in_place, read_document
from wx_catalog.artifacts.pins import PIN
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.provenance import RECEIVED
from wx_catalog.artifacts.zarr_view import remove_views
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import (
    TEMPORARY_PREFIX,
    atomic_write,
    sync,
    temporary_beside,
    write_json,
)
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.locks import locked
from wx_catalog.transfer.destination import Document, age_of
from wx_catalog.transfer.files import ListedFile, files_of, move_all
from wx_catalog.transfer.run_files import RunFiles

_MADE_BY_RUNS = ("model", "scores")

_Job = tuple[ListedFile, Callable[[], int]]


class FolderDestination:
    """A `Destination` on a file system. With `repair`, what is there already is verified too."""

    def __init__(self, folder: DatasetFolder, title: str, *, repair: bool) -> None:
        self.home = LocalPath(folder.path)
        self.home_of_runs = LocalPath(folder.results.path)
        self._folder = folder
        self._pool = Pool(folder)
        self._title = title
        self._repair = repair
        self._views_lock = threading.Lock()

    @contextmanager
    def receiving(self) -> Iterator[None]:
        """Hold the lock that builds and `gc` take. A second copy waits, and finds its work done."""
        with locked(self._folder.lock("build")):
            for unfinished in self._pool.scratch.glob(f"{TEMPORARY_PREFIX}*"):
                with suppress(IsADirectoryError, PermissionError):
                    unfinished.unlink()
            yield

    def put_artifacts(self, artifacts: Sequence[Artifact]) -> int:
        """Add those that it lacks, each whole or not at all. Returns the bytes that were moved."""
        absent = [
            each for each in artifacts if self._repair or not Artifact.find(self._place(each))
        ]
        jobs: dict[Path, _Job] = {}
        for artifact in absent:
            place = self._place(artifact)
            for name, file in files_of(artifact).items():
                if name not in artifact.inventory.own:
                    jobs[self._pool.path(file.hash)] = file, partial(self._put_in_pool, file)
                else:
                    path = _staging(place) / name
                    jobs[path] = file, partial(self._stage, file, path, place / name)
        moved = sum(move_all(self._title, list(jobs.values())))
        for artifact in absent:
            self._publish(artifact)
        return moved

    def put_run(self, run: RunFiles, earlier: RunFiles | None) -> int:
        """Replace the `earlier` state of a run, if any. Returns the bytes that were moved."""
        results = self._folder.results
        place = results.run(run.name)
        staging = results.path / f"{TEMPORARY_PREFIX}run-{run.name}"
        busy = f"Run {run.name!r} is being trained in {place}. Stop that first."
        with locked(results.lock(f"run-{run.name}"), busy=busy):
            jobs = []
            for name, file in run.files.items():
                jobs.append((file, partial(self._stage, file, staging / name, place / name)))
            moved = sum(move_all(self._title, jobs))
            _keep_only(staging, set(run.files))
            for report in place.glob("*.html") if earlier and run.follows(earlier) else ():
                shutil.copy(report, staging)
            write_json(staging / PIN, run.pin)
            place.parent.mkdir(exist_ok=True)
            replaced = temporary_beside(staging)
            if place.exists():
                place.rename(replaced)
            staging.rename(place)
            sync(place.parent)
            shutil.rmtree(replaced, ignore_errors=True)
        return moved

    def write(self, path: str, document: Document) -> None:
        """Write a JSON file, in place of any other."""
        with locked(self._folder.lock("pins")):  # As `wx tag` does.
            self._write_json(self._folder.path / path, document)

    def create(self, path: str, document: Document) -> Document:
        """Write a JSON file unless there is one, and return the one that is there then."""
        file = self._folder.path / path
        if file.parent == self._folder.records:
            document = document | {RECEIVED: datetime.now(UTC).isoformat(timespec="seconds")}
        with locked(self._folder.lock("pins")):
            if not file.exists():
                self._write_json(file, document)
            return read_document(file)

    def offer_latest(self, pointer: Document) -> Document:
        """Make this the pointer to the latest version, unless one is newer. Returns the newest."""
        current = self._folder.latest()
        if current is not None and age_of(current) >= age_of(pointer):
            return current
        self._write_json(self._folder.latest_file, pointer)
        return pointer

    def _write_json(self, path: Path, document: Document) -> None:
        """Write by way of the scratch folder, where the next copy removes what a kill leaves."""
        staged = temporary_beside(self._pool.scratch / path.name)
        write_json(staged, document)
        path.parent.mkdir(exist_ok=True)
        staged.replace(path)
        sync(path.parent)

    def _place(self, artifact: Artifact) -> Path:
        kind = artifact.path.parent.name
        folder = self._folder.results if kind in _MADE_BY_RUNS else self._folder
        return folder.artifact_dir(kind) / artifact.version

    def _put_in_pool(self, file: ListedFile) -> int:
        size = self._pool.size(file.hash)
        if size == file.size and not self._repair:
            return 0
        if file.is_intact_at(LocalPath(self._pool.path(file.hash))):
            return 0
        content = file.read()
        if size is not None:
            with self._views_lock:
                remove_views(self._folder)
        return self._pool.put(file.hash, [memoryview(content)])

    def _stage(self, file: ListedFile, path: Path, earlier: Path) -> int:
        """Put a file at `path`, from there or from an `earlier` copy if that is intact."""
        if file.is_intact_at(LocalPath(path)):
            return 0
        is_here = file.is_intact_at(LocalPath(earlier))
        content = earlier.read_bytes() if is_here else file.read()
        with atomic_write(path) as staged:
            staged.write(content)
        return 0 if is_here else len(content)

    def _publish(self, artifact: Artifact) -> None:
        place = self._place(artifact)
        staging = _staging(place)
        own = artifact.inventory.own
        _keep_only(staging, set(own))
        for name, (_, pool_name) in artifact.inventory.linked.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            self._pool.link(pool_name, staging / name)
        pool_names = {name for _, name in artifact.inventory.pooled.values()}
        sizes = {name: self._pool.path(name).stat().st_size for name in pool_names}
        if any((staging / name).stat().st_size != size for name, (size, _) in own.items()):
            raise WxError(f"{artifact.location}: lists wrong sizes. It is damaged or not from wx.")
        for folder in {(staging / name).parent for name in own | artifact.inventory.linked}:
            sync(folder)
        put_in_place(staging, place, artifact.inventory.with_sizes(sizes), artifact.manifest())


def _staging(place: Path) -> Path:
    return place.with_name(f"{TEMPORARY_PREFIX}copy-{place.name}")


def _keep_only(staging: Path, names: set[str]) -> None:
    """Make a folder if need be, and clear it of what else a killed copy has left in it."""
    staging.mkdir(parents=True, exist_ok=True)
    for path in sorted(staging.rglob("*"), reverse=True):  # Files come before their folders.
        if not path.is_dir():
            if path.relative_to(staging).as_posix() not in names:
                path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()
