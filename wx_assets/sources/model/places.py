"""Names from `wx_catalog.storage`, for the readers of file formats."""

from wx_catalog.storage.location import Location
from wx_catalog.storage.ranges import RangeFile as RangeFile
from wx_catalog.storage.ranges import read_exactly as read_exactly
from wx_catalog.storage.status import UNUSABLE as UNUSABLE
from wx_catalog.storage.status import FileStatus

Place = Location


def status_of(location: Location) -> FileStatus | None:
    """The file's status, or None if nothing is there."""
    return location.status()
