"""Opening a Zarr store, version 2 or 3, at any `Location`, and viewing its arrays as CF arrays."""

import asyncio
import json
import re
import warnings
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import zarr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.buffer import default_buffer_prototype

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.formats.container import ZARR_MARKS
from wx_assets.sources.model.found import DAMAGE_ERRORS, ChangedError
from wx_assets.sources.remote.spans import Span
from wx_assets.sources.stores.chunk_statuses import ChunkStatuses, denies_absent_keys
from wx_assets.sources.stores.remote_chunks import RemoteChunks
from wx_assets.sources.stores.zarr_fill import with_zarr_fill
from wx_catalog.errors import WxError
from wx_catalog.storage.location import Location
from wx_catalog.storage.status import Entries, FileStatus
from wx_catalog.storage.url import Url, request_threads

_BLOSC_KEYS = {"cname", "clevel", "shuffle", "typesize", "blocksize"}
_CHUNK_KEY = re.compile(r"/(c|(c[./])?\d+([./]\d+)*)$")
_CHUNK_NAME = re.compile(r"c/|(c\.)?\d+(\.\d+)*")


class ReadOnlyStore(Store):
    """A store for zarr-python that reads from a `Location`."""

    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(self, location: Location) -> None:
        super().__init__(read_only=True)
        self._location = location

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        """The bytes of a key, or a range of them. None if the key is not there."""
        loop = asyncio.get_running_loop()
        content = await loop.run_in_executor(request_threads(), self._read, key, byte_range)
        prototype = prototype or default_buffer_prototype()
        return None if content is None else prototype.buffer.from_bytes(content)

    async def get_partial_values(self, prototype: Any, key_ranges: Any) -> list[Any]:
        """As `get`, for each key and range."""
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        """Whether a key is there."""
        return await self.get(key) is not None

    async def _refuse(self, *_: Any) -> None:
        raise NotImplementedError("sources are never written to")

    set = delete = _refuse  # type: ignore[assignment]

    async def list_dir(self, prefix: str = "") -> AsyncIterator[str]:
        """The names directly under a prefix."""
        for name in await asyncio.to_thread((self._location / prefix).entries):
            yield name.rstrip("/")

    list = list_prefix = list_dir

    def _read(self, key: str, byte_range: ByteRequest | None) -> bytes | None:
        """The bytes of a key, or None if it is not there."""
        file = self._location / key
        try:
            status = file.status() if byte_range else None
            content = _read_part(file, byte_range, status)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError:
            if denies_absent_keys(self._node_of(key)):
                return None
            raise
        return _without_unknown_blosc_keys(content) if key.endswith("zarr.json") else content

    def _node_of(self, key: str) -> Location:
        """The folder of the array or the group that a key belongs to."""
        if key.rpartition("/")[2].startswith((".z", "zarr.json")):
            return (self._location / key).parent
        return self._location / _CHUNK_KEY.sub("", key)


class FingerprintedStore(ReadOnlyStore):
    """A store of one array, which gives only what was fingerprinted.

    The metadata come from `documents`. A chunk whose status is no longer the one in `chunks`
    raises ChangedError. Those of a remote array come through `remote`.
    """

    def __init__(
        self,
        location: Location,
        documents: Mapping[str, bytes],
        chunks: ChunkStatuses,
        remote: RemoteChunks | None,
    ) -> None:
        super().__init__(location)
        self._documents = documents
        self._chunks = chunks
        self._remote = remote

    def _read(self, key: str, byte_range: ByteRequest | None) -> bytes | None:
        if key in self._documents or key.startswith((".z", "zarr.json")):
            return self._documents.get(key)
        status = self._chunks[key]
        if status is None:
            return None
        if self._remote is not None:
            return self._remote.read(key, _span_of(byte_range, status) if byte_range else None)
        chunk = self._location / key
        with checked_for_change(chunk, status, key):
            return _read_part(chunk, byte_range, status)


@contextmanager
def checked_for_change(chunk: Location, status: FileStatus, key: str) -> Iterator[None]:
    """Raise ChangedError after reading a chunk, or failing to, if it no longer has `status`."""
    try:
        yield
    finally:
        if chunk.status() != status:
            raise ChangedError(key)


def _read_part(file: Location, byte_range: ByteRequest | None, status: FileStatus | None) -> bytes:
    if byte_range is None or status is None:
        return file.read_bytes()
    return file.read_range(*_span_of(byte_range, status))


def _span_of(byte_range: ByteRequest, status: FileStatus) -> Span:
    if isinstance(byte_range, RangeByteRequest):
        return byte_range.start, byte_range.end
    if isinstance(byte_range, OffsetByteRequest):
        return byte_range.offset, status.size
    return max(status.size - byte_range.suffix, 0), status.size


def _without_unknown_blosc_keys(document: bytes) -> bytes:
    """R adds settings to Blosc that zarr-python refuses. Decoding needs none of them."""

    def tidy(node: dict[str, Any]) -> dict[str, Any]:
        settings = node.get("configuration")
        if node.get("name") == "blosc" and isinstance(settings, dict):
            node["configuration"] = {key: settings[key] for key in settings.keys() & _BLOSC_KEYS}
        return node

    return json.dumps(json.loads(document, object_hook=tidy)).encode()


@contextmanager
def without_warnings() -> Iterator[None]:
    """Silence zarr-python, which warns of what a store's writer chose and no reader can change."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class ZarrListing(NamedTuple):
    """What a Zarr store holds."""

    attrs: dict[str, Any]  # Of the root group.
    arrays: dict[str, Any]  # zarr-python's arrays, by their paths in the store.
    refused: dict[str, str]  # By name: why an array or a group cannot be opened.


def list_arrays(location: Location) -> ZarrListing:
    """Open every array of a store, in all of its groups."""
    root = _open_root(location)
    arrays = {}
    refused = {}
    groups = [root]
    while groups:
        group = groups.pop()
        names = _member_names(location, group)
        opening = [request_threads("arrays", 16).submit(group.__getitem__, name) for name in names]
        for name, opened in zip(names, opening, strict=True):
            try:
                member = opened.result()
            except (ConnectionError, PermissionError):
                raise
            except KeyError:
                _check_is_not_zarr(location / group.path / name)
                continue
            except DAMAGE_ERRORS as error:
                refused[name] = f"its metadata cannot be read ({error}). Write it again"
                continue
            if isinstance(member, zarr.Group):
                groups.append(member)
            else:
                arrays[member.path] = member
    if not arrays and not refused:
        raise WxError("is Zarr, but lists no arrays. On a web server, consolidate its metadata.")
    return ZarrListing(dict(root.attrs), dict(sorted(arrays.items())), refused)


def _open_root(location: Location) -> zarr.Group:
    # Consolidated metadata can be out of date, so they are used only where listing is slow.
    use_consolidated = False if location.reads_are_cheap else None
    try:
        return zarr.open_group(ReadOnlyStore(location), mode="r", use_consolidated=use_consolidated)
    except (zarr.errors.GroupNotFoundError, zarr.errors.ContainsArrayError):
        raise WxError("is one Zarr array. Point `source` at the group above it.") from None


def _member_names(root: Location, group: zarr.Group) -> list[str]:
    consolidated = group.metadata.consolidated_metadata
    if consolidated:
        return list(consolidated.metadata)
    entries = _listed_entries(root / group.path) if group.path else root.entries()
    return [name.removesuffix("/") for name in entries if name.endswith("/")]


def _listed_entries(folder: Location) -> Entries:
    """What lies in a folder that the one above it lists, so that it must be there."""
    if not (isinstance(folder, Url) and folder.is_web):
        return folder.entries()
    try:
        return folder.listing().entries
    except FileNotFoundError:
        raise WxError(
            f"lists the folder {folder}, which the server does not find. Fix that, or consolidate "
            "the store's metadata"
        ) from None


def _check_is_not_zarr(folder: Location) -> None:
    """Refuse a folder without metadata if that only shows that a web server has lost them."""
    if not (isinstance(folder, Url) and folder.is_web):
        return
    for name in _listed_entries(folder):
        if name in ZARR_MARKS or _CHUNK_NAME.fullmatch(name):
            raise WxError(
                f"lists the folder {folder}, whose Zarr metadata the server does not find. "
                "Fix that, or consolidate the store's metadata"
            )


def as_cf_array(stored: Any, options: ReadOptions) -> Array:
    """View one of zarr-python's arrays with named axes, and with `_FillValue` as CF means it."""
    attrs = dict(stored.attrs)
    version_2_names = attrs.pop("_ARRAY_DIMENSIONS", None)
    names = version_2_names or getattr(stored.metadata, "dimension_names", None)
    names = names or [None] * stored.ndim
    dims = tuple(name or f"dim_{axis}" for axis, name in enumerate(names))
    array = Array(dims, stored.shape, stored.dtype, attrs, stored.__getitem__, stored.chunks)
    return with_zarr_fill(array, stored, options)
