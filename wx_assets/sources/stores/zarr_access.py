"""Opening Zarr, version 2 or 3, at any place, and its arrays as CF arrays."""

import asyncio
import base64
import json
import warnings
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.buffer import default_buffer_prototype

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.model.found import DAMAGE, ChangedError
from wx_assets.sources.model.places import Place, entries_of, read_exactly, status_of
from wx_catalog.errors import WxError
from wx_catalog.storage.client import FileStatus
from wx_catalog.storage.url import waiting_threads

Chunks = Mapping[str, FileStatus | None]  # By key. None: the chunk was never written.

_BLOSC_KEYS = {"cname", "clevel", "shuffle", "typesize", "blocksize"}


class ReadOnlyStore(Store):
    """With `documents` and `chunks`, it gives nothing else, and only as it was fingerprinted."""

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(
        self,
        place: Place,
        documents: Mapping[str, bytes] | None = None,
        chunks: Chunks | None = None,
    ) -> None:
        super().__init__(read_only=True)
        self._place, self._documents, self._chunks = place, documents, chunks or {}

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        loop = asyncio.get_running_loop()
        content = await loop.run_in_executor(waiting_threads(), self._read, key, byte_range)
        prototype = prototype or default_buffer_prototype()
        return None if content is None else prototype.buffer.from_bytes(content)

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> list[Any]:
        return [await self.get(key, prototype, span) for key, span in key_ranges]

    async def exists(self, key: str) -> bool:
        return await self.get(key) is not None

    async def _refuse(self, *_: Any) -> None:
        raise NotImplementedError("sources are never written to")

    set = delete = _refuse  # type: ignore[assignment]

    async def list_dir(self, prefix: str = "") -> AsyncIterator[str]:
        for name in await asyncio.to_thread(entries_of, self._place / prefix):
            yield name.rstrip("/")

    list = list_prefix = list_dir

    def _read(self, key: str, byte_range: Any) -> bytes | None:
        if self._documents is None:
            with suppress(FileNotFoundError, NotADirectoryError):
                content = self._fetch(
                    key, byte_range, status_of(self._place / key) if byte_range else None
                )
                return _tidied(content) if key.endswith("zarr.json") else content
            return None
        if key in self._documents or key.startswith((".z", "zarr.json")):
            return self._documents.get(key)
        if (status := self._chunks[key]) is None:
            return None
        try:
            return self._fetch(key, byte_range, status)
        finally:
            if status_of(self._place / key) != status:
                raise ChangedError(key)

    def _fetch(self, key: str, byte_range: Any, status: FileStatus | None) -> bytes:
        place = self._place / key
        if byte_range is None or status is None:
            return place.read_bytes()
        start = getattr(byte_range, "start", getattr(byte_range, "offset", None))
        start = max(status.size - byte_range.suffix, 0) if start is None else start
        end = getattr(byte_range, "end", status.size)
        if not isinstance(place, Path):
            return place.read_range(start, end)
        with place.open("rb") as file:
            return read_exactly(file, start, end - start)


def _tidied(document: bytes) -> bytes:
    """R adds settings to Blosc that zarr-python refuses. Decoding needs none of them."""

    def tidy(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("name") == "blosc" and isinstance(given := node.get("configuration"), dict):
            node["configuration"] = {key: given[key] for key in given.keys() & _BLOSC_KEYS}
        return node

    return json.dumps(json.loads(document, object_hook=tidy)).encode()


@contextmanager
def quietly() -> Iterator[None]:
    """zarr-python warns of what a store's writer chose, which its reader cannot change."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def find_arrays(place: Place) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
    """The root's attributes, each array by its path, and why any cannot be opened."""
    # Consolidated metadata can be out of date, so it is used only where listing is dear.
    consolidated = False if isinstance(place, Path) else None
    store, arrays, refused = ReadOnlyStore(place), {}, {}
    try:
        root = zarr.open_group(store, mode="r", use_consolidated=consolidated)
    except (zarr.errors.GroupNotFoundError, zarr.errors.ContainsArrayError):
        raise WxError("is one Zarr array. Point `source` at the group above it.") from None
    waiting = [root]
    while waiting:
        group = waiting.pop()
        for name in _children(place, group):
            try:
                node = group[name]
            except (ConnectionError, PermissionError):
                raise
            except KeyError:
                continue
            except DAMAGE as error:
                refused[name] = f"its metadata cannot be read ({error}). Write it again"
                continue
            if isinstance(node, zarr.Group):
                waiting.append(node)
            else:
                arrays[node.path] = node
    if not arrays and not refused:
        raise WxError("is Zarr, but lists no arrays. On a web server, consolidate its metadata.")
    return dict(root.attrs), dict(sorted(arrays.items())), refused


def _children(place: Place, group: Any) -> list[str]:
    if known := group.metadata.consolidated_metadata:
        return list(known.metadata)
    return [name[:-1] for name in entries_of(place / group.path) if name.endswith("/")]


def as_array(stored: Any) -> Array:
    attrs, metadata = dict(stored.attrs), stored.metadata
    names = attrs.pop("_ARRAY_DIMENSIONS", None) or getattr(metadata, "dimension_names", None)
    dims = tuple(name or f"dim_{at}" for at, name in enumerate(names or [None] * stored.ndim))
    fill, kind = stored.fill_value, stored.dtype.kind
    if isinstance(encoded := attrs.get("_FillValue"), str) and kind == "f":  # As xarray writes it.
        with suppress(ValueError):
            attrs["_FillValue"] = np.frombuffer(base64.b64decode(encoded, validate=True), "<f8")[0]
    # In version 2, xarray takes the fill value for a missing one. For a coordinate, 0 never is.
    if fill is not None and kind in "fiu":
        is_map = stored.ndim > 1 and metadata.zarr_format == 2
        if (is_map and "degree" not in str(attrs.get("units"))) or abs(float(fill)) > 1e19:
            attrs.setdefault("_FillValue", fill)
    return Array(dims, stored.shape, stored.dtype, attrs, stored.__getitem__, stored.chunks)
