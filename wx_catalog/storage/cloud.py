"""Requests to `s3://` and `gs://`, through s3fs and gcsfs, which find the usual credentials.

obstore (0.12) cannot stand in for them. It hangs in a forked child, such as a PyTorch worker, once
the parent has used it. It does not follow S3 to a bucket's region, and only the text of its error
tells a denied listing from a dropped one. Its Google listings lack the MD5 and the generation,
which fingerprints hash.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wx_catalog.errors import missing_extra
from wx_catalog.storage.address import without_secrets
from wx_catalog.storage.client import Listing
from wx_catalog.storage.status import Entries, FileStatus

_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}
_DENIED = "access is denied: check your credentials, or set `anonymous: true` on a public source"
_STAMP_KEYS = ("ETag", "md5Hash", "generation")  # The first that an object has is its stamp.


class CloudClient:
    """A `Client` for the buckets of S3 (scheme "s3") or Google Cloud Storage ("gs")."""

    def __init__(self, scheme: str, anonymous: bool) -> None:
        connect = _connect_to_s3 if scheme == "s3" else _connect_to_google
        try:
            with _as_os_errors():
                self._file_system = connect(anonymous)
        except ImportError as error:
            raise missing_extra(f"Reading from {scheme}://", "cloud") from error

    def status(self, address: str) -> FileStatus:
        """An object's size and stamp."""
        with _as_os_errors():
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

    def file_statuses(self, address: str) -> dict[str, FileStatus]:
        """Every object under a prefix, by relative path."""
        with _as_os_errors():
            infos = self._file_system.find(address, detail=True).values()
        return {_relative_name(info, address): _status_from(info) for info in infos}

    def read(self, address: str, span: range | None) -> bytes:
        """A span of an object's bytes, or all of them."""
        with _as_os_errors():
            if span is None:
                return self._file_system.cat_file(address)
            return self._file_system.cat_file(address, start=span.start, end=span.stop)


def _connect_to_s3(anonymous: bool) -> Any:
    import botocore.session
    import s3fs

    anonymous = anonymous or botocore.session.get_session().get_credentials() is None
    return s3fs.S3FileSystem(
        anon=anonymous, config_kwargs={"max_pool_connections": 64}, **_UNCACHED
    )


def _connect_to_google(anonymous: bool) -> Any:
    from gcsfs.core import GCSFileSystem

    return GCSFileSystem(token="anon" if anonymous else None, access="read_only", **_UNCACHED)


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
    except ImportError:
        raise
    except Exception as error:  # The libraries share no base class for their errors.
        if _is_denial(error):
            raise PermissionError(errno.EACCES, _DENIED) from None
        cause = without_secrets(str(error)) or type(error).__name__
        raise ConnectionError(errno.EIO, cause) from None


def _is_denial(error: Exception) -> bool:
    if isinstance(error, PermissionError) or getattr(error, "code", None) in (401, 403):
        return True
    # For a 403, and for no other reply, gcsfs raises a bare OSError without a number.
    return type(error) is OSError and error.errno is None
