"""Sizes far above real use, which a damaged or hostile file may claim in a few bytes."""

from math import prod

from rich.filesize import decimal

from wx_catalog.errors import SettingNeededError, WxError

MOST_STEPS = 1 << 24  # In one file.
MOST_CHANNELS = 1 << 16
MOST_COORDINATES = 1 << 25  # Values along one axis, or points of a GRIB or curvilinear grid.
MOST_FRAME_BYTES = 8 << 30  # All channels at one time, as float32.
MOST_DESCRIPTION_BYTES = 16 << 20  # Of a data.json.
MOST_MEMBERS = 10_000  # Of a zip.
MOST_EXPANSION = 300  # Of a zip that holds more than `SMALL_ZIP_BYTES`.
SMALL_ZIP_BYTES = 64 << 20


def check_count(what: str, shape: tuple[int, ...], most: int) -> None:
    if prod(shape) > most:
        raise WxError(
            f"it claims {prod(shape):,} {what}, over the limit of {most:,}. "
            "If it is not damaged, cut it into smaller files"
        )


def check_frame(channels: int, shape: tuple[int, int], label: str = "") -> None:
    if (size := 4 * channels * prod(shape)) > MOST_FRAME_BYTES:
        raise SettingNeededError(
            f"{label}one time step would take {decimal(size)}, over the limit of "
            f"{MOST_FRAME_BYTES >> 30} GiB. Set `channels`, `region` or `coarsen` in wx.yaml."
        )
