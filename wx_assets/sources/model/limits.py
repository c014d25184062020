"""Limits on the sizes that a file may claim, checked before any memory is taken for them.

A damaged or hostile file can claim terabytes in a few bytes. Each limit is far above real use.
"""

from math import prod

from rich.filesize import decimal

from wx_catalog.errors import SettingNeededError, WxError

MAX_STEPS = 1 << 24  # Time steps in one file.
MAX_CHANNELS = 1 << 16
MAX_COORDINATES = 1 << 25  # Values along one axis, or points of a GRIB or curvilinear grid.
MAX_FRAME_BYTES = 8 << 30  # All channels at one time, as float32.
MAX_DESCRIPTION_BYTES = 16 << 20  # Of a data.json.
MAX_MEMBERS = 10_000  # Files in a zip or a tar.
MAX_ZARR_MEMBERS = 1_000_000  # Files in a zipped Zarr store.
MAX_EXPANSION = 300  # The compression ratio of a file that holds more than `SMALL_UNPACKED_BYTES`.
SMALL_UNPACKED_BYTES = 64 << 20


def check_count(what: str, shape: tuple[int, ...], most: int) -> None:
    """Refuse a shape of more than `most` entries. `what` names them, as in "time steps"."""
    count = prod(shape)
    if count > most:
        raise WxError(
            f"it claims {count:,} {what}, over the limit of {most:,}. "
            "If it is not damaged, cut it into smaller files"
        )


def most_unpacked_bytes(packed_bytes: int) -> int:
    """The size to which a compressed file of this size may expand."""
    return max(SMALL_UNPACKED_BYTES, MAX_EXPANSION * packed_bytes)


def check_frame(channels: int, shape: tuple[int, int], label: str = "") -> None:
    """Refuse so many channels on a grid that one time is too large. `label` starts the message."""
    size = 4 * channels * prod(shape)
    if size > MAX_FRAME_BYTES:
        raise SettingNeededError(
            f"{label}one time step would take {decimal(size)}, over the limit of "
            f"{MAX_FRAME_BYTES >> 30} GiB. Set `channels`, `region` or `coarsen` in wx.yaml."
        )
