"""A file that is compressed with gzip, bzip2 or xz, as DWD and NOAA publish them.

Several streams may follow each other, as from `cat` or `pbzip2`. Python's own file classes end in
silence at a later stream whose start is damaged, so the streams are followed here.
"""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from wx_assets.sources.formats.unpacked import UnpackedMembers
from wx_assets.sources.model.limits import MAX_EXPANSION
from wx_catalog.errors import WxError
from wx_catalog.storage.ranges import RangeFile

_BLOCK_BYTES = 1 << 20
_TAIL_BYTES = 64  # They hold the last stream's checksum.
_MAX_XZ_MEMORY = 256 << 20  # `xz -9` needs 65 MiB.
_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz)$", re.IGNORECASE)


class Compression(NamedTuple):
    """One way to compress a whole file."""

    name: str
    signature: bytes
    new_decompressor: Callable[[], Any]


_COMPRESSIONS = (
    Compression("gzip", b"\x1f\x8b", partial(zlib.decompressobj, 16 + zlib.MAX_WBITS)),
    Compression("bzip2", b"BZh", bz2.BZ2Decompressor),
    Compression("xz", b"\xfd7zXZ", partial(lzma.LZMADecompressor, memlimit=_MAX_XZ_MEMORY)),
)


def compression_of(head: bytes) -> Compression | None:
    """The compression of a file that starts with these bytes, if it has one."""
    return next((each for each in _COMPRESSIONS if head.startswith(each.signature)), None)


def plain_name(name: str) -> str:
    """The name that a compressed file has once it is unpacked."""
    return _SUFFIX.sub("", name)


def open_unpacked(
    file: BinaryIO,
    compression: Compression,
    unpacked: UnpackedMembers,
    key: Hashable,
    most_bytes: int,
) -> BinaryIO:
    """Open the verified content, which is unpacked unless `unpacked` has it under `key`.

    `most_bytes` is the limit for all of `unpacked`, so that many small members cannot evade it.
    """
    packed_bytes = file.seek(0, 2)
    file.seek(max(packed_bytes - _TAIL_BYTES, 0))
    key = (key, file.read())  # A server need not give a stamp that tells a new file from the old.

    def limited_blocks() -> Iterator[bytes]:
        total = unpacked.size
        for block in _decompress(file, compression):
            total += len(block)
            if total > most_bytes:
                raise WxError(
                    f"expands to more than {most_bytes:,} bytes, over the limit of "
                    f"{MAX_EXPANSION} times its size. If you trust it, unpack it."
                )
            yield block

    read_range = unpacked.unpack_once(key, packed_bytes, limited_blocks())
    return RangeFile.open(file.name, unpacked.size_of(key), read_range)


def _decompress(file: BinaryIO, compression: Compression) -> Iterator[bytes]:
    """The content of all streams. Zeros between or after them are padding."""
    file.seek(0)
    pending = b""
    while True:
        pending += file.read(max(_BLOCK_BYTES - len(pending), 0))
        if not pending:
            return
        if pending.startswith(b"\0"):
            pending = pending.lstrip(b"\0")
            continue
        if not pending.startswith(compression.signature):
            raise WxError(
                f"has other bytes after its {compression.name} data, so a part may be damaged. "
                "Fetch it again, or unpack it."
            )
        decompressor = compression.new_decompressor()
        yield from _one_stream(file, decompressor, pending)
        pending = decompressor.unused_data


def _one_stream(file: BinaryIO, decompressor: Any, pending: bytes) -> Iterator[bytes]:
    while not decompressor.eof:
        try:
            block = decompressor.decompress(pending, _BLOCK_BYTES)
        except lzma.LZMAError as error:
            raise ValueError(str(error)) from error
        pending = getattr(decompressor, "unconsumed_tail", b"")  # Only zlib hands input back.
        if block:
            yield block
        elif not pending and not decompressor.eof:
            pending = file.read(_BLOCK_BYTES)
            if not pending:
                raise EOFError("it is cut short")
