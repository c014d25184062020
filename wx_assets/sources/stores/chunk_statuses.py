"""Finding the size and the stamp of some chunks of a Zarr array, with few requests.

An array may have a million chunks, so a bucket is only asked to list those whose keys start alike.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import prod
from typing import NamedTuple

from wx_assets.sources.formats.container import ZARR_MARKS
from wx_catalog.storage.location import Location
from wx_catalog.storage.status import FileStatus

ChunkStatuses = Mapping[str, FileStatus | None]  # By key. None: the chunk was never written.

_MOST_LISTED = 1200  # Objects in one listing, whose pages of 1,000 come one after another.
_LISTED_PER_REQUEST = 100  # Listing this many objects costs about as much as asking for one.
_MOST_ASKED_WITHOUT_LISTING = 8
_FIRST_NUMBER = re.compile(r"(\D*)(\d+)(\D?)")
_NO_SUCH_KEY = "no-such-chunk"


class FoundChunks(NamedTuple):
    """What a store says of some chunks."""

    statuses: ChunkStatuses
    denied: set[str]  # Those that count as never written, as the server denies any absent key.


def find_chunks(array: Location, keys: list[str], chunk_counts: Sequence[int]) -> FoundChunks:
    """The statuses of an array's chunks. `chunk_counts` says how many lie along each axis."""
    statuses: dict[str, FileStatus | None] = {}
    prefixes = _prefixes_to_list(keys, chunk_counts)
    with suppress(PermissionError):  # One may be allowed to read, and not to list.
        listings = array.run_reads(array.file_statuses, prefixes)
        for own_keys, listed in zip(prefixes.values(), listings, strict=True):
            if listed is not None:
                statuses |= {key: listed.get(key) for key in own_keys}

    def ask(key: str) -> FileStatus | PermissionError | None:
        try:
            return (array / key).status()
        except PermissionError as error:
            return error

    denials = {}
    unlisted = [key for key in keys if key not in statuses]
    for key, answer in zip(unlisted, array.run_reads(ask, unlisted), strict=True):
        if isinstance(answer, PermissionError):
            denials[key] = answer
            statuses[key] = None
        else:
            statuses[key] = answer
    if denials and not denies_absent_keys(array):
        raise next(iter(denials.values()))
    return FoundChunks(statuses, set(denials))


def denies_absent_keys(folder: Location) -> bool:
    """Whether a server gives the Zarr metadata in a folder, and denies a key that is not there.

    S3 and CloudFront answer so to anyone who may not list the bucket.
    """
    if folder.reads_are_cheap:
        return False
    try:
        (folder / _NO_SUCH_KEY).status()
    except PermissionError:
        return any((folder / mark).is_file() for mark in ZARR_MARKS)
    return False


def _prefixes_to_list(keys: list[str], chunk_counts: Sequence[int]) -> dict[str, list[str]]:
    """The starts of keys that are quicker to list than to ask for, each with its wanted keys."""
    if len(keys) <= _MOST_ASKED_WITHOUT_LISTING:
        return {}
    count, *inner_counts = chunk_counts

    @cache
    def listed_under(digits: str) -> int:
        return prod(inner_counts) * _numbers_starting_with(digits, count)

    groups: dict[tuple[str, int], list[str]] = defaultdict(list)
    for key in keys:
        match = _FIRST_NUMBER.match(key)
        assert match is not None
        before, number, separator = match.groups()
        group = before + number + separator, prod(inner_counts)
        for length in range(len(number) + 1):
            if listed_under(number[:length]) <= _MOST_LISTED:
                group = before + number[:length], listed_under(number[:length])
                break
        groups[group].append(key)
    return {
        prefix: own_keys
        for (prefix, listed), own_keys in groups.items()
        if len(own_keys) > 1 + listed / _LISTED_PER_REQUEST
    }


def _numbers_starting_with(digits: str, count: int) -> int:
    """How many of the numbers from 0 to below `count` are written with these digits first."""
    if not digits:
        return count
    if digits == "0":
        return 1
    total = 0
    first, stop = int(digits), int(digits) + 1
    while first < count:
        total += min(stop, count) - first
        first, stop = 10 * first, 10 * stop
    return total
