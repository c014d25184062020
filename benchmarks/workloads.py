"""The benchmark's archives: the same values in the format that suits each contender."""

import json
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import h5py
import numpy as np
import zarr

from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_catalog.runtime.memory import pageable
from wx_training import open_dataset

START = np.datetime64("2001-01-01T00", "s")
STEP = np.timedelta64(6, "h")


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, int, int, int]
    batch_size: int
    channels: list[int] | None = None  # Those that are read; None for all.
    realistic: bool = False  # With two input steps, differences and forcings.

    @property
    def history(self):
        return 2 if self.realistic else 1

    @property
    def hours_apart(self):
        """The `start_hours` at which windows share no frame."""
        return [6] if self.realistic else [0, 12]


WORKLOADS = {
    each.name: each
    for each in (
        Workload("large", (96, 8, 721, 1440), 2),
        Workload("small", (23_376, 16, 32, 64), 32),
        Workload("subset", (24, 80, 721, 1440), 2, list(range(0, 80, 4))),
        Workload("realistic", (128, 83, 181, 360), 2, realistic=True),
    )
}


def touch_memory():
    """A virtual machine gives idle memory back to its host, and caching into it is then slow.

    Touching it first puts all contenders on one footing, whatever was freed just before.
    """
    np.frombuffer(pageable(4 << 30), np.uint8)[:: 1 << 12] = 1


def blocks(shape):
    count = max((64 << 20) // (4 * int(np.prod(shape[1:]))), 1)
    return [slice(at, min(at + count, shape[0])) for at in range(0, shape[0], count)]


def times(count):
    return START + STEP * np.arange(count)


def packed_frames(shape, seed=0):
    """Yield frames (channel, lat, lon) that compress as ERA5's temperature does on such a grid.

    Each channel is a random field with the atmosphere's spectrum, which drifts east. It is packed
    into 16 bits from its own reference value, as in GRIB.
    """
    steps, channels, height, width = shape
    random = np.random.default_rng(seed)
    wavenumber = np.hypot(
        np.fft.fftfreq(height, 1 / height)[:, None], np.arange(width // 2 + 1) / 2
    )
    amplitude = (4 + wavenumber**2) ** -1.1
    places = np.empty(shape[1:], np.float32)
    for channel in range(channels):
        field = np.fft.irfft2(
            amplitude * np.fft.rfft2(random.standard_normal(shape[2:])), shape[2:]
        )
        field = field / field.std() + 3 * np.sin(np.linspace(0, np.pi, height))[:, None]
        places[channel] = np.rint((field - field.min()) / np.ptp(field) * 50_000)
    for step in range(steps):
        reference = random.uniform(220, 230, (channels, 1, 1)).astype(np.float32)
        yield reference + np.roll(places, step * max(width // 100, 1), -1) * np.float32(2.0**-9)


def write_source(folder, shape):
    """Yearly-style HDF5, contiguous, which is also what h5py and DALI read."""
    if (path := folder / "fields.h5").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    frames = packed_frames(shape)
    with h5py.File(folder / "fields.part", "w") as file:
        file["timestamp"] = times(shape[0]).astype(np.float64)
        fields = file.create_dataset("fields", shape, np.float32)
        for span in blocks(shape):
            fields[span] = list(islice(frames, span.stop - span.start))
    (folder / "fields.part").rename(path)


def build(folder, shape, encoding="float32"):
    write_source(folder, shape)
    dataset = {"source": "fields.h5", "encoding": encoding, "splits": {"train": [None, None]}}
    (folder / "wx.yaml").write_text(json.dumps({"datasets": {encoding: dataset}}))
    build_dataset(BuildRequest(LoadedProject.load(folder / "wx.yaml"), encoding))
    return open_dataset(folder / "catalog", encoding)


def prepare(root: Path, workload: Workload):
    """Write whatever is missing under `root`, and return the wx dataset."""
    folder = root / workload.name
    ds = build(folder, workload.shape)
    if not workload.channels:
        build(folder, workload.shape, "compact")
    if not (folder / "stats.npz").exists():
        _write_zarrs(folder, workload, ds)
    save_statistics(folder, ds)
    return ds


def save_statistics(folder, ds):
    """What the peers normalize with, and work out their forcings from."""
    stats = {
        "mean": ds.stats["mean"],
        "std": ds.stats["std"],
        "change_std": ds.stats["diff_std"][0],
    }
    np.savez(folder / "stats.npz", times=times(len(ds.times)), lat=ds.lat, lon=ds.lon, **stats)


def _write_zarrs(folder, workload, ds):
    """Uncompressed, with a chunk for each time, and for each channel where a subset is read.

    Such chunks are the bare values in both stores, so each is one file with two names.
    """
    steps, channels, height, width = workload.shape
    together = 1 if workload.channels else channels
    zarr.create_group(folder / "plain.zarr", overwrite=True).create_array(
        "fields",
        shape=workload.shape,
        dtype="f4",
        chunks=(1, together, height, width),
        compressors=None,
        chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
        dimension_names=("time", "channel", "lat", "lon"),
    )
    _anemoi_group(folder / "anemoi.zarr", ds, steps).create_array(
        "data",
        shape=(steps, channels, 1, height * width),
        dtype="f4",
        chunks=(1, together, 1, height * width),
        compressors=None,
    )
    with h5py.File(folder / "fields.h5") as file:
        for step, frame in enumerate(file["fields"]):
            for number, chunk in enumerate(frame.reshape(channels // together, -1)):
                path = folder / f"plain.zarr/fields/c.{step}.{number}.0.0"
                chunk.tofile(path)
                (folder / f"anemoi.zarr/data/{step}.{number}.0.0").hardlink_to(path)


def _anemoi_group(path, ds, steps):
    attrs = {"frequency": "6h", "variables": list(ds.channels), "resolution": "unknown"}
    group = zarr.create_group(path, zarr_format=2, overwrite=True, attributes=attrs)
    lat, lon = np.meshgrid(ds.lat, ds.lon, indexing="ij")
    arrays = {"dates": times(steps), "latitudes": lat.ravel(), "longitudes": lon.ravel()}
    for theirs, ours in (
        ("mean", "mean"),
        ("stdev", "std"),
        ("minimum", "min"),
        ("maximum", "max"),
    ):
        arrays[theirs] = ds.stats[ours].values
    for name, values in arrays.items():
        group.create_array(name, data=values, compressors=None)
    return group
