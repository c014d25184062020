"""`s3://` and `gs://`, through s3fs and gcsfs, which find the usual credentials."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wx_catalog.errors import missing_extra
from wx_catalog.storage.client import Entries, FileStatus

_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}
_DENIED = "access is denied: check your credentials, or set `anonymous: true` on a public source"


class Cloud:
    def __init__(self, scheme: str, anonymous: bool) -> None:
        try:
            with _translated():
                self._files = (_s3 if scheme == "s3" else _gcs)(anonymous)
        except ImportError as error:
            raise missing_extra(f"Reading from {scheme}://", "cloud") from error

    def status(self, address: str) -> FileStatus:
        with _translated():
            found = self._files.info(address)
        if found["type"] != "file":
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        return _status(found)

    def entries(self, address: str) -> Entries:
        with _translated():
            listed = self._files.ls(address, detail=True)
        named = ((_below(address, each), each) for each in listed)
        return {
            name + "/" * (each["type"] != "file"): _status(each) if each["type"] == "file" else None
            for name, each in named
            if name
        }

    def objects(self, address: str) -> dict[str, FileStatus]:
        with _translated():
            found = self._files.find(address, detail=True).values()
        return {_below(address, each): _status(each) for each in found}

    def read(self, address: str, span: tuple[int, int] | None) -> bytes:
        with _translated():
            return self._files.cat_file(address, start=span and span[0], end=span and span[1])


def _s3(anonymous: bool) -> Any:
    import botocore.session
    import s3fs

    anonymous = anonymous or botocore.session.get_session().get_credentials() is None
    return s3fs.S3FileSystem(
        anon=anonymous, config_kwargs={"max_pool_connections": 64}, **_UNCACHED
    )


def _gcs(anonymous: bool) -> Any:
    from gcsfs.core import GCSFileSystem

    return GCSFileSystem(token="anon" if anonymous else None, access="read_only", **_UNCACHED)


def _below(address: str, entry: dict[str, Any]) -> str:
    return entry["name"].removeprefix(address.partition("://")[2]).strip("/")


def _status(entry: dict[str, Any]) -> FileStatus:
    tags = (entry.get(key) for key in ("ETag", "md5Hash", "generation"))
    return FileStatus(int(entry["size"]), str(next(filter(None, tags), "")).strip('"'))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "there is no such object") from None
    except ImportError:
        raise
    except Exception as error:  # The clients share no base class for their errors.
        denied = getattr(error, "code", None) in (401, 403) or "Forbidden" in str(error)
        if denied or isinstance(error, PermissionError):
            raise PermissionError(errno.EACCES, _DENIED) from error
        raise ConnectionError(errno.EIO, str(error) or type(error).__name__) from error
