"""What the manual says of a dataset's values, statistics and batches, in NumPy's float64.

Nothing here comes from wx. Values are (time, channel, point), and times are datetime64.
"""

from dataclasses import dataclass, replace
from functools import cache

import ephem
import numpy as np
from model_grids import ModelGrid, regrid, weights_between

HOUR = np.timedelta64(1, "h")
FULL_HOUR = 1361 * 3600  # J m-2, under a Sun that is overhead.


@dataclass(frozen=True)
class ModelDataset:
    """`values` cover the whole `grid`, of which the dataset keeps `part`."""

    times: np.ndarray
    step: np.timedelta64
    channels: list
    values: np.ndarray
    grid: ModelGrid
    part: np.ndarray
    in_doubt: np.ndarray = False  # The values that the model cannot tell.
    error: float = 0  # Of the others, as a share of their channel's range.

    def at(self, times):
        """The values at an array of times: (*times.shape, channel, point)."""
        assert np.isin(times, self.times).all()
        return self.values[np.searchsorted(self.times, times)]

    def during(self, first, last):
        is_kept = (np.datetime64(first) <= self.times) & (self.times <= np.datetime64(last))
        return replace(self, times=self.times[is_kept], values=self.values[is_kept])

    def with_values(self, fields):
        """The same with other values, given as (time, channel, *part.shape)."""
        values = np.full(self.values.shape, np.nan)
        values[..., self.part] = fields
        return replace(self, values=values, in_doubt=False, error=0)

    def cut_to_region(self, region):
        return replace(self, part=self.grid.cut_to_region(self.part, region))

    def regridded(self, target, method, region):
        """On the part of the target that lies in the region, and in the source's cells."""
        values, in_doubt = [], []
        for name, fields in zip(self.channels, self.values.swapaxes(0, 1), strict=True):
            are_classes = name == "ptype"
            own_method = "nearest" if are_classes and method == "bilinear" else method
            new, doubt = regrid(fields, self.grid, target, own_method, are_classes=are_classes)
            values.append(new)
            in_doubt.append(doubt)
        part = target.cut_to_region(target.whole, region) if region else target.whole
        return replace(
            self,
            values=np.stack(values, axis=1),
            in_doubt=np.stack(in_doubt, axis=1),
            error=weights_between(self.grid, target, method)[1],
            grid=target,
            part=target.cut(part, self.grid.covers(target.lat, target.lon)),
        )

    def joined(self, other):
        """With the channels of another, both being regridded to one grid."""
        return replace(
            self,
            channels=self.channels + other.channels,
            values=np.concatenate([self.values, other.values], axis=1),
            in_doubt=np.concatenate([self.in_doubt, other.in_doubt], axis=1),
            error=max(self.error, other.error),
        )

    def with_derived(self, name, formula, channels):
        """These channels, one of which is a formula of a mapping with all present ones."""
        fields = dict(zip(self.channels, self.values.swapaxes(0, 1), strict=True))
        fields[name] = formula(fields)
        in_doubt = dict(zip(self.channels, self.in_doubt.swapaxes(0, 1), strict=True))
        doubts = {channel: np.where(each, np.nan, 1) for channel, each in in_doubt.items()}
        in_doubt[name] = np.isnan(formula(doubts))
        return replace(
            self,
            channels=channels,
            values=np.stack([fields[channel] for channel in channels], axis=1),
            in_doubt=np.stack([in_doubt[channel] for channel in channels], axis=1),
        )

    def at_double_step(self, summed):
        """At 00 and 12 UTC, with one channel summed over the twelve hours before."""
        is_kept = self.times.astype("M8[h]").astype(int) % 12 == 0
        kept = np.flatnonzero(is_kept & np.isin(self.times - self.step, self.times))
        channel = self.channels.index(summed)
        values = self.values[kept]
        values[:, channel] += self.values[kept - 1, channel]
        return replace(self, times=self.times[kept], step=2 * self.step, values=values)

    def windows(self, length, stride):
        """The times (window, frame) of all windows that cross no gap."""
        spans = self.times[:, None] + self.step * np.arange((length - 1) * stride + 1)
        return spans[np.isin(spans, self.times).all(axis=1), ::stride]

    def changes(self, stride):
        """All changes over so many steps: (change, channel, point)."""
        earlier, later = self.windows(2, stride).T
        return self.at(later) - self.at(earlier)


def mean_and_deviation(values, areas):
    """Of each channel, over the points that are not missing."""
    weights = np.where(np.isnan(values), 0, areas)
    weights /= weights.sum(axis=(0, 2), keepdims=True)
    mean = np.nansum(weights * values, axis=(0, 2))
    return mean, np.sqrt(np.nansum(weights * (values - mean[:, None]) ** 2, axis=(0, 2)))


class ModelScaling:
    """How a dataset's channels are normalized, by its training split and a method for each."""

    def __init__(self, train, areas, methods):
        self.train, self.areas = train, areas
        self.methods = np.array([methods.get(name, "standard") for name in train.channels])
        self.mean, self.std = mean_and_deviation(train.values, areas)
        self.min, self.max = np.nanmin(train.values, (0, 2)), np.nanmax(train.values, (0, 2))
        offset, scale = mean_and_deviation(self.transformed(train.values), areas)
        special = [self.methods == "minmax", self.methods == "categorical"]
        self.offset = np.select(special, [self.min, 0], offset)[:, None]
        self.scale = np.select(special, [self.max - self.min, 1], scale)[:, None]

    def transformed(self, values):
        """With logarithms and classes, but not yet scaled."""
        values = values.copy()
        for channel, method in enumerate(self.methods):
            fields = values[..., channel, :]
            if method == "log":
                epsilon = 10 ** np.floor(np.log10(self.std[channel] / 100))
                fields[...] = np.sign(fields) * np.log1p(np.abs(fields) / epsilon)
            elif method == "categorical":
                seen = self.train.values[:, channel].round()
                classes, counts = np.unique(seen[~np.isnan(seen)], return_counts=True)
                is_class = fields.round()[..., None] == classes[np.argsort(-counts, kind="stable")]
                fields[...] = np.where(np.isnan(fields), np.nan, is_class.argmax(axis=-1))
        return values

    def states(self, values):
        return (self.transformed(values) - self.offset) / self.scale

    def differences(self, values, stride):
        """Of (window, frame, channel, point), from its second frame on. Classes stay."""
        train = replace(self.train, values=self.transformed(self.train.values))
        _, deviation = mean_and_deviation(train.changes(stride), self.areas)
        frames = self.transformed(values)
        is_class = (self.methods == "categorical")[:, None]
        return np.where(is_class, frames[:, 1:], np.diff(frames, axis=1) / deviation[:, None])


@cache
def _sun(time):
    """Its declination, its hour angle in Greenwich, and its distance, by PyEphem."""
    greenwich = ephem.Observer()
    greenwich.date = time.astype("M8[s]").item()
    sun = ephem.Sun(greenwich.date)
    return sun.g_dec, greenwich.sidereal_time() - sun.g_ra, sun.earth_distance


def _cos_zenith(time, lat, lon):
    declination, hour_angle, _ = _sun(time)
    swing = np.cos(lat) * np.cos(declination)
    return np.sin(lat) * np.sin(declination) + swing * np.cos(hour_angle + lon)


@cache
def forcings_at(time, grid):
    """Some forcings by name, each (point,). `tisr` is a share of `FULL_HOUR`."""
    lat, lon = np.deg2rad(grid.lat), np.deg2rad(grid.lon)
    minutes = time - np.arange(1, 60, 2).astype("m8[m]")
    sunlight = np.mean([_cos_zenith(minute, lat, lon).clip(min=0) for minute in minutes], axis=0)
    return {
        "tisr": sunlight / _sun(time)[2] ** 2,
        "cos_zenith": _cos_zenith(time, lat, lon),
        "sin_day": np.sin((time - time.astype("M8[D]")) / HOUR * np.pi / 12 + lon),
        "cos_lat": np.cos(lat),
    }
