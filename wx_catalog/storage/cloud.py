"""Requests to `s3://`, `gs://` and `az://`, through s3fs, gcsfs and adlfs.

These find the usual credentials.

obstore (0.12) cannot stand in for them. It hangs in a forked child, such as a PyTorch worker, once
the parent has used it. It does not follow S3 to a bucket's region, and only the text of its error
tells a denied listing from a dropped one. Its Google listings lack the MD5 and the generation,
which fingerprints hash.
"""

import base64
import errno
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import google_crc32c

from wx_catalog.errors import WxError, missing_extra
from wx_catalog.storage.address import without_secrets
from wx_catalog.storage.client import Listing, PlainRequest, Receiver
from wx_catalog.storage.status import Entries, FileStatus

_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}
_DENIED = "access is denied: check your credentials, or set `anonymous: true` on a public source"
_STAMP_KEYS = ("ETag", "md5Hash", "generation", "etag")  # An object's stamp is its first.
_S3_PART_BYTES = 1 << 30  # s3fs sends an object of under two parts in one request.
_SIGNATURE_SECONDS = 900


class CloudClient:
    """A `Client` for the buckets of S3 (scheme "s3"), Google ("gs") or Azure ("az")."""

    def __init__(self, scheme: str, anonymous: bool) -> None:
        self._scheme = scheme
        self._anonymous = anonymous
        self._by_purpose: dict[str, Any] = {}
        self._connecting = threading.Lock()
        self._file_system = self._connection("read")

    def status(self, address: str) -> FileStatus:
        """An object's size and stamp."""
        bucket, _, key = address.partition("://")[2].partition("/")
        with _as_os_errors():
            if self._scheme == "gs" and key:  # `info` also lists, to see whether it is a folder.
                request = ("GET", "b/{}/o/{}", bucket, key)
                return _status_from(self._file_system.call(*request, json_out=True))
            info = self._file_system.info(address)
        if info["type"] != "file":
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        return _status_from(info)

    def listing(self, address: str) -> Listing:
        """The objects and prefixes directly under a prefix."""
        with _as_os_errors():
            infos = self._file_system.ls(address, detail=True)
        entries: Entries = {}
        for info in infos:
            name = _relative_name(info, address)
            if not name:  # The folder itself.
                continue
            if info["type"] == "file":
                entries[name] = _status_from(info)
            else:
                entries[f"{name}/"] = None
        return Listing(entries, queries={}, elsewhere=[])

    def file_statuses(self, address: str, prefix: str) -> dict[str, FileStatus]:
        """The objects under a folder whose relative paths start with `prefix`, by those paths."""
        inner_folder, _, start_of_name = prefix.rpartition("/")
        folder = f"{address}/{inner_folder}" if inner_folder else address
        with _as_os_errors():
            infos = self._file_system.find(folder, detail=True, prefix=start_of_name).values()
        return {_relative_name(info, address): _status_from(info) for info in infos}

    def read(self, address: str, span: range | None) -> bytes:
        """A span of an object's bytes, or all of them."""
        with _as_os_errors():
            if span is None:
                return self._file_system.cat_file(address)
            return self._file_system.cat_file(address, start=span.start, end=span.stop)

    def sends_ranges(self, address: str) -> bool:
        """True, as every bucket does."""
        return True

    def download(self, address: str, receive: Receiver) -> None:
        """Pass on a whole object at once. A large one is better read by ranges."""
        receive(0, self.read(address, None))

    def plain_request(self, address: str) -> PlainRequest | None:
        """A presigned address for S3, and one with a token for Google."""
        with _as_os_errors():
            if self._scheme == "s3":
                return PlainRequest(self._connection("sign").url(address, _SIGNATURE_SECONDS), {})
            if self._scheme == "gs":
                headers: dict[str, str] = {}
                self._file_system.credentials.apply(headers)
                return PlainRequest(self._file_system.url(address), headers)
        return None

    def write(self, address: str, content: bytes, *, only_if_absent: bool) -> None:
        """Write an object with a checksum, for the store to compare."""
        options = _write_options(self._scheme, content, may_change=address.endswith(".json"))
        mode = "create" if only_if_absent else "overwrite"
        with _as_os_errors():
            self._connection("write").pipe_file(address, content, mode=mode, **options)

    def _connection(self, purpose: str) -> Any:
        """The library's file system to "read", to "write" or to "sign" with."""
        connect = {"s3": _connect_to_s3, "gs": _connect_to_google, "az": _connect_to_azure}
        try:
            with self._connecting, _as_os_errors():
                if purpose not in self._by_purpose:
                    self._by_purpose[purpose] = connect[self._scheme](self._anonymous, purpose)
                return self._by_purpose[purpose]
        except ImportError as error:
            raise missing_extra(f"Reading from {self._scheme}://", "cloud") from error


def _connect_to_s3(anonymous: bool, purpose: str) -> Any:
    import botocore.session
    import s3fs

    anonymous = anonymous or botocore.session.get_session().get_credentials() is None
    config: dict[str, Any] = {"max_pool_connections": 64}
    if purpose != "read":
        config["signature_version"] = "s3v4"
        config["s3"] = {"payload_signing_enabled": False}  # Each write has its CRC instead.
    # No redirect mends a signature for the wrong region, so the bucket's is asked for first.
    return s3fs.S3FileSystem(
        anon=anonymous, config_kwargs=config, cache_regions=purpose == "sign", **_UNCACHED
    )


def _connect_to_google(anonymous: bool, purpose: str) -> Any:
    from gcsfs.core import GCSFileSystem

    access = "read_write" if purpose == "write" else "read_only"
    return GCSFileSystem(token="anon" if anonymous else None, access=access, **_UNCACHED)


def _connect_to_azure(anonymous: bool, purpose: str) -> Any:
    import adlfs

    try:
        return adlfs.AzureBlobFileSystem(anon=anonymous or None, **_UNCACHED)
    except ValueError:
        raise WxError(
            "az:// needs a storage account. Set AZURE_STORAGE_CONNECTION_STRING to a valid one, or "
            "AZURE_STORAGE_ACCOUNT_NAME."
        ) from None


def _write_options(scheme: str, content: bytes, *, may_change: bool) -> dict[str, Any]:
    """What makes a store check an upload, and keeps caches from serving a file that has changed."""
    options: dict[str, Any] = {}
    if scheme == "s3":
        options["chunksize"] = _S3_PART_BYTES
        if len(content) < 2 * _S3_PART_BYTES:
            checksum = google_crc32c.value(content).to_bytes(4, "big")
            options["ChecksumCRC32C"] = base64.b64encode(checksum).decode()
        if may_change:
            options["CacheControl"] = "no-cache"
    elif scheme == "gs":
        options["consistency"] = "md5"
        if may_change:
            options["fixed_key_metadata"] = {"cache_control": "no-cache"}
    else:
        options["validate_content"] = True
    return options


def _relative_name(info: dict[str, Any], folder: str) -> str:
    _, _, bucket_and_path = folder.partition("://")
    return info["name"].removeprefix(bucket_and_path).strip("/")


def _status_from(info: dict[str, Any]) -> FileStatus:
    stamp = next((info[key] for key in _STAMP_KEYS if info.get(key)), "")
    return FileStatus(int(info["size"]), str(stamp).strip('"'))


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Turn whatever the libraries raise into the errors that a `Client` promises."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "there is no such object") from None
    except FileExistsError:
        raise FileExistsError(errno.EEXIST, "it is there already") from None
    except (ImportError, WxError):
        raise
    except Exception as error:  # The libraries share no base class for their errors.
        if _is_denial(error):
            raise PermissionError(errno.EACCES, _DENIED) from None
        cause = without_secrets(str(error)) or type(error).__name__
        raise ConnectionError(errno.EIO, cause) from None


def _is_denial(error: Exception) -> bool:
    code = getattr(error, "code", None) or getattr(error, "status_code", None)
    if isinstance(error, PermissionError) or code in (401, 403):
        return True
    # For a 403, and for no other reply, gcsfs raises a bare OSError without a number.
    return type(error) is OSError and error.errno is None
