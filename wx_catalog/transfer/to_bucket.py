"""Copying into a bucket, which has neither links nor locks.

Each file of an artifact goes into the pool, named by its content, and the artifact's folder gets
only the inventory and then the manifest. So a shard is there once, and an artifact appears whole.

Pushes that run at once never write different things to one name, but for the pointer to the latest
version. Each leaves its offer in `offers/`, and writes the newest offer to `latest.json` until it
reads that back. The last to write has therefore seen every offer.
"""

import json
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial

from wx_catalog.artifacts.inventory import INVENTORY, POOL, Inventory, pooled_name
from wx_catalog.artifacts.manifest import FORMAT, MANIFEST, POOLED, Artifact
from wx_catalog.artifacts.store import REFERENCES, ZARR, ZARR_METADATA
from wx_catalog.errors import WxError
from wx_catalog.storage.threads import request_threads
from wx_catalog.storage.url import Url
from wx_catalog.transfer.destination import Document, age_of
from wx_catalog.transfer.files import ListedFile, files_of, move_all
from wx_catalog.transfer.run_files import RUN_LIST, RunFiles, document_at

_LATEST = "latest.json"
_OFFERS = "offers"


class BucketDestination:
    """A `Destination` in object storage. With `repair`, what is there already is verified too."""

    def __init__(self, home: Url, title: str, *, repair: bool) -> None:
        self.home = home
        self.home_of_runs = home
        self._title = title
        self._repair = repair
        self._sizes: dict[str, int] = {}  # Of the files in the pool, by their hashes.

    def receiving(self) -> nullcontext[None]:
        """List the pool. wx removes nothing from a bucket, so that is all."""
        with suppress(FileNotFoundError):
            for path, status in ((self.home / POOL).file_statuses() or {}).items():
                self._sizes[path.rpartition("/")[2]] = status.size
        return nullcontext()

    def put_artifacts(self, artifacts: Sequence[Artifact]) -> int:
        """Add those that it lacks, each whole or not at all. Returns the bytes that were moved."""
        threads = request_threads()
        are_there = list(threads.map(self._has_whole, artifacts))
        absent = [each for each, is_there in zip(artifacts, are_there, strict=True) if not is_there]
        moved = self._fill_pool([file for each in absent for file in files_of(each).values()])
        list(threads.map(self._publish, absent))
        return moved

    def put_run(self, run: RunFiles, earlier: RunFiles | None) -> int:
        """Replace the `earlier` state of a run, if any. Returns the bytes that were moved."""
        files = {name: file.hashed() for name, file in run.files.items()}
        moved = self._fill_pool(list(files.values()))
        listed = {name: [file.size, file.hash] for name, file in files.items()}
        document = {"format": FORMAT, "pin": run.pin, "files": listed}
        path = f"runs/{run.name}/{RUN_LIST}"
        if earlier is not None:
            self.write(path, document)
        elif self.create(path, document) != document:
            raise WxError(f"{self.home}: another run {run.name!r} was pushed meanwhile. Try again.")
        return moved

    def write(self, path: str, document: Document) -> None:
        """Write a JSON file, in place of any other."""
        (self.home / path).write(json.dumps(document).encode())

    def create(self, path: str, document: Document) -> Document:
        """Write a JSON file unless there is one, and return the one that is there then."""
        place = self.home / path
        found = document_at(place)
        if found is not None:
            return found
        try:
            place.write(json.dumps(document).encode(), only_if_absent=True)
            return document
        except (FileExistsError, ConnectionError):  # Some stores know no such condition.
            found = document_at(place)
        if found is None:
            self.write(path, document)
        return found or document

    def offer_latest(self, pointer: Document) -> Document:
        """Make this the pointer to the latest version, unless one is newer. Returns the newest."""
        current = document_at(self.home / _LATEST)
        if current is None or age_of(current) < age_of(pointer):
            self.write(f"{_OFFERS}/{_offer_name(pointer)}", pointer)
        while True:
            offers = sorted((self.home / _OFFERS).entries())
            if current is not None and _offer_name(current) >= max(offers, default=""):
                return current
            newest = document_at(self.home / _OFFERS / offers[-1]) if offers else None
            if newest is None or _offer_name(newest) != offers[-1]:
                raise WxError(f"{self.home / _OFFERS}: is not as wx wrote it. Delete it.")
            self.write(_LATEST, newest)
            current = newest

    def _place(self, artifact: Artifact) -> Url:
        return self.home / artifact.path.parent.name / artifact.version

    def _has_whole(self, artifact: Artifact) -> bool:
        if self._repair:
            return False
        place = self._place(artifact)
        manifest = document_at(place / MANIFEST)
        if manifest is None:
            return False
        files = artifact.inventory.files
        if manifest.get(POOLED):
            return all(self._sizes.get(name) == size for size, name in files.values())
        statuses = place.file_statuses() or {}  # A catalog that was copied as it is.
        sizes = {name: status.size for name, status in statuses.items()}
        in_folder = artifact.inventory.own | artifact.inventory.linked
        is_in_pool = all(
            self._sizes.get(pool_name) == size
            for name, (size, pool_name) in files.items()
            if name not in in_folder
        )
        return is_in_pool and all(sizes.get(name) == size for name, (size, _) in in_folder.items())

    def _fill_pool(self, files: list[ListedFile]) -> int:
        jobs = {}
        for file in files:
            if self._repair or self._sizes.get(file.hash) != file.size:
                jobs[file.hash] = file, partial(self._put_in_pool, file)
        return sum(move_all(self._title, list(jobs.values())))

    def _put_in_pool(self, file: ListedFile) -> int:
        place = self.home / pooled_name(file.hash)
        # Another machine may have compressed the same values to another size.
        if file.hash in self._sizes and file.is_intact_at(place):
            return 0
        content = bytes(file.read())
        place.write(content)
        self._sizes[file.hash] = len(content)
        return len(content)

    def _publish(self, artifact: Artifact) -> None:
        place = self._place(artifact)
        inventory = artifact.inventory.with_sizes(self._sizes)
        documents = {INVENTORY: inventory.to_document()}
        if inventory.linked:
            documents[REFERENCES] = self._references(inventory)
        documents[MANIFEST] = artifact.manifest() | {POOLED: True}
        for name, document in documents.items():
            (place / name).write(json.dumps(document).encode())

    def _references(self, inventory: Inventory) -> Document:
        """A store's Zarr in Kerchunk's format, by which fsspec finds its files in the pool."""
        references = {}
        for name, (_, content_hash) in inventory.files.items():
            folder, _, key = name.partition("/")
            if folder in (ZARR, ZARR_METADATA):
                references[key] = ["{{home}}/" + pooled_name(content_hash)]
        return {"version": 1, "templates": {"home": str(self.home)}, "refs": references}


def _offer_name(pointer: Document) -> str:
    """A file name that sorts as `age_of` does."""
    scanned, record = age_of(pointer)
    return f"{scanned:020.7f}-{record}.json"
