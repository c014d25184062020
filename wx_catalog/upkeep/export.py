"""`wx export`: a version's statistics and events in other tools' formats.

A format is a function in `FORMATS` that gives the name and content of each of its files.
"""

import csv
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.provenance import record_of
from wx_catalog.artifacts.statistics import MODULUS_FILES, MODULUS_STRIDE_FILES
from wx_catalog.errors import WxError, listing, suggestion
from wx_catalog.grids.grid import PointGrid
from wx_catalog.storage.atomic import atomic_write


def export(ds: Dataset, formats: list[str], into: Path, *, overwrite: bool) -> dict[str, Any]:
    """Write the files of these formats, or of all that fit its grid, into a folder.

    If a file is there with other content, nothing is written unless `overwrite` is set.
    """
    warnings = []
    grid = artifacts_of(ds).store.grid
    if isinstance(grid, PointGrid):
        misfit = f"Makani's format `npy` needs rows and columns, which the grid {grid} lacks."
        if "npy" in formats:
            raise WxError(f"{misfit} Use `--format netcdf`, or `regrid` to a regular grid.")
        if not formats:
            formats = [name for name in FORMATS if name != "npy"]
            warnings.append(f"{misfit} It is left out: stats.nc has the same numbers.")
    formats = formats or list(FORMATS)
    for name in formats:
        if name not in FORMATS:
            raise WxError(f"There is no format {name!r}. {suggestion(name, FORMATS)}")
    files = {}
    for name in formats:
        for file_name, content in FORMATS[name](ds).items():
            files[into / file_name] = content
    try:
        _write_files(files, overwrite=overwrite)
    except OSError as error:
        raise WxError(f"{into}: cannot be written ({error.strerror}). Choose another.") from error

    record = record_of(artifacts_of(ds).folder, ds.version)
    if "npy" in formats and record["source_channels"] != list(ds.channels):
        warnings.append(
            "The .npy files follow this dataset's channels, as data.json lists them, and not the "
            "source files' channels."
        )
    return {"version": ds.version, "files": [str(path) for path in files], "warnings": warnings}


def _write_files(files: dict[Path, bytes], *, overwrite: bool) -> None:
    conflicts = [path for path in files if path.exists() and path.read_bytes() != files[path]]
    if conflicts and not overwrite:
        raise WxError(f"{listing(conflicts)}: already there. Choose another folder, or --force.")
    for path, content in files.items():
        with atomic_write(path) as file:
            file.write(content)


def _modulus_files(ds: Dataset) -> dict[str, bytes]:
    """The statistics as Modulus and Makani read them, and the `data.json` that describes them.

    Each array is float32 (1, channel, 1, 1), but for the time means: (1, channel, lat, lon).
    """
    stats = ds.stats
    arrays = {}
    for name, stem in MODULUS_FILES.items():
        arrays[stem] = stats[name].values[:, None, None]
    for name, stem in MODULUS_STRIDE_FILES.items():
        for stride in stats["stride"].values:
            arrays[f"{stem}{stride}"] = stats[name].sel(stride=stride).values[:, None, None]
    arrays["time_means"] = stats["time_mean"].values

    files = {}
    for stem, values in arrays.items():
        content = io.BytesIO()
        np.save(content, values[None].astype(np.float32))
        files[f"{stem}.npy"] = content.getvalue()
    if ds.lat.ndim == 1:  # data.json cannot describe a curvilinear grid.
        files["data.json"] = json.dumps(_makani_description(ds), indent=1).encode()
    return files


def _makani_description(ds: Dataset) -> dict[str, Any]:
    """The content of `data.json`."""
    has_even_rows = len(ds.lat) < 3 or np.allclose(
        np.diff(ds.lat), ds.lat[1] - ds.lat[0], rtol=1e-3
    )
    return {
        "dataset_name": ds.name,
        "attrs": {"description": f"wx dataset {ds.name}, version {ds.version}"},
        "h5_path": "fields",
        "dims": ["time", "channel", "lat", "lon"],
        "dhours": _step_hours(ds),
        "coords": {
            "grid_type": "equiangular" if has_even_rows else "legendre-gauss",
            "lat": ds.lat.tolist(),
            "lon": ds.lon.tolist(),
            "channel": list(ds.channels),
        },
    }


def _step_hours(ds: Dataset) -> float | None:
    """The time step, as an int if it is whole hours. None for months, or for a single time."""
    count, unit = artifacts_of(ds).store.times.step
    if unit != "seconds" or not count:
        return None
    hours = count / 3600
    return int(hours) if hours.is_integer() else hours


def _netcdf_files(ds: Dataset) -> dict[str, bytes]:
    """All statistics in one NetCDF file."""
    stats = ds.stats.assign_attrs(dataset=ds.name, dataset_version=ds.version)
    return {"stats.nc": bytes(stats.to_netcdf(engine="h5netcdf"))}


def _csv_files(ds: Dataset) -> dict[str, bytes]:
    """The events, one to a row, for a spreadsheet."""
    index = artifacts_of(ds).index
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["id", "kind", "start", "end", "steps", "split"])
    for event in index.events:
        writer.writerow(
            [
                _escape_formula(event.id),
                _escape_formula(event.kind),
                index.times.iso(event.first),
                index.times.iso(event.last),
                event.steps,
                _escape_formula(event.split),
            ]
        )
    return {"events.csv": text.getvalue().encode("utf-8-sig")}


def _escape_formula(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run, as it does even in quotes."""
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        return f"'{text}"
    return text


FORMATS: dict[str, Callable[[Dataset], dict[str, bytes]]] = {
    "npy": _modulus_files,
    "netcdf": _netcdf_files,
    "csv": _csv_files,
}
