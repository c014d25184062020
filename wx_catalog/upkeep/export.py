"""`wx export`: a version's statistics and events in other tools' formats."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.provenance import record_of
from wx_catalog.artifacts.statistics import MODULUS_FILES, MODULUS_STRIDE_FILES
from wx_catalog.errors import WxError, listing, suggestion
from wx_catalog.storage.atomic import atomic_write

Files = Iterator[tuple[str, bytes]]


def export(ds: Dataset, formats: list[str], into: Path, *, overwrite: bool) -> dict[str, Any]:
    for name in formats:
        if name not in FORMATS:
            raise WxError(f"There is no format {name!r}. {suggestion(name, FORMATS)}")
    files = {into / name: content for f in formats or FORMATS for name, content in FORMATS[f](ds)}
    try:
        others = [path for path in files if path.exists() and path.read_bytes() != files[path]]
        if others and not overwrite:
            raise WxError(f"{listing(others)}: already there. Choose another folder, or --force.")
        for path, content in files.items():
            with atomic_write(path) as file:
                file.write(content)
    except OSError as error:
        raise WxError(f"{into}: cannot be written ({error.strerror}). Choose another.") from error
    parts = artifacts_of(ds)
    source = record_of(parts.folder, ds.version)["source_channels"]
    warnings = []
    if "npy" in (formats or FORMATS) and source != list(ds.channels):
        warnings.append(
            "The .npy files follow this dataset's channels, as data.json lists them, and not the "
            "source files' channels."
        )
    return {"version": ds.version, "files": [*map(str, files)], "warnings": warnings}


def _npy(ds: Dataset) -> Files:
    stats = ds.stats
    arrays = {stem: stats[name].values[:, None, None] for name, stem in MODULUS_FILES.items()}
    for name, stem in MODULUS_STRIDE_FILES.items():
        for stride in stats["stride"].values:
            arrays[f"{stem}{stride}"] = stats[name].sel(stride=stride).values[:, None, None]
    for stem, values in (arrays | {"time_means": stats["time_mean"].values}).items():
        np.save(content := io.BytesIO(), values[None].astype(np.float32))
        yield f"{stem}.npy", content.getvalue()
    count, unit = artifacts_of(ds).store.times.step
    hours = count / 3600 if unit == "seconds" and count else None
    if ds.lat.ndim > 1:  # data.json cannot describe a curvilinear grid.
        return
    even = len(ds.lat) < 3 or np.allclose(np.diff(ds.lat), ds.lat[1] - ds.lat[0], rtol=1e-3)
    description = {
        "dataset_name": ds.name,
        "attrs": {"description": f"wx dataset {ds.name}, version {ds.version}"},
        "h5_path": "fields",
        "dims": ["time", "channel", "lat", "lon"],
        "dhours": int(hours) if hours and hours.is_integer() else hours,
        "coords": {
            "grid_type": "equiangular" if even else "legendre-gauss",
            "lat": ds.lat.tolist(),
            "lon": ds.lon.tolist(),
            "channel": list(ds.channels),
        },
    }
    yield "data.json", json.dumps(description, indent=1).encode()


def _netcdf(ds: Dataset) -> Files:
    stats = ds.stats.assign_attrs(dataset=ds.name, dataset_version=ds.version)
    yield "stats.nc", bytes(stats.to_netcdf(engine="h5netcdf"))


def _csv(ds: Dataset) -> Files:
    index, text = artifacts_of(ds).index, io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["id", "kind", "start", "end", "steps", "split"])
    for event in index.events:
        ends = index.times.iso(event.first), index.times.iso(event.last)
        writer.writerow(
            [_inert(event.id), _inert(event.kind), *ends, event.steps, _inert(event.split)]
        )
    yield "events.csv", text.getvalue().encode("utf-8-sig")


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts so, even in quotes."""
    return (
        f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in "\t\r" else text
    )


FORMATS: dict[str, Callable[[Dataset], Files]] = {"npy": _npy, "netcdf": _netcdf, "csv": _csv}
