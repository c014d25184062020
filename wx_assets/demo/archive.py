"""Writing the demo's project: yearly CF NetCDF files, and a `wx.yaml` for them."""

from itertools import islice
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_assets.demo.atmosphere import CHANNELS, Atmosphere
from wx_assets.demo.sphere import Sphere
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import atomic_write

DATASET = "simulated"
_YEARS = (2001, 2002)
_STEP_HOURS = 6
_HEADING = "# Written by `wx demo`. The data is simulated: it is not real weather.\n"
_CONFIG = f"""{_HEADING}\
datasets:
  {DATASET}:
    source: data
    splits:
      train: [2001, 2002-08]
      val: [2002-09, 2002-10]
      test: [2002-11, null]
    training: {{steps: 600, schedule: fit, rollout: {{500: 4}}, validate_every: 300}}
"""


def write_project(folder: Path) -> Path:
    """Write whatever the demo's project in `folder` still lacks, and return its `wx.yaml`.

    A folder that holds anything else is refused.
    """
    config = folder / "wx.yaml"
    try:
        if not _is_demo_config(config):
            if _holds_visible_files(folder):
                raise WxError(f"{folder}: holds other files. Give `wx demo` a new folder.")
            with atomic_write(config) as file:
                file.write(_CONFIG.encode())
        _write_missing_years(folder / "data")
    except OSError as error:
        raise WxError(
            f"{folder}: cannot be written ({error.strerror}). Give `wx demo` another folder."
        ) from error
    return config


def _is_demo_config(config: Path) -> bool:
    return config.exists() and config.read_bytes().startswith(_HEADING.strip().encode())


def _holds_visible_files(folder: Path) -> bool:
    return folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())


def _write_missing_years(data_dir: Path) -> None:
    paths = {year: data_dir / f"simulated_{year}.nc" for year in _YEARS}
    if all(path.exists() for path in paths.values()):
        return
    atmosphere = Atmosphere()
    states = atmosphere.run(spin_up_days=40, hours=_STEP_HOURS)
    for year, path in paths.items():
        times = np.arange(f"{year}-01-01", f"{year + 1}-01-01", _STEP_HOURS, dtype="datetime64[h]")
        # A year that is already written is simulated too, because the next follows from it.
        values = np.array(list(islice(states, len(times))), np.float32)
        if not path.exists():
            with atomic_write(path) as file:
                file.write(_to_xarray(values, times, atmosphere.sphere).to_netcdf(engine="scipy"))


def _to_xarray(
    values: NDArray[np.float32], times: NDArray[np.datetime64], sphere: Sphere
) -> xr.Dataset:
    """Label `values` (time, channel, lat, lon) as CF asks."""
    variables = {}
    for channel, (name, units) in enumerate(CHANNELS.items()):
        variables[name] = ("time", "lat", "lon"), values[:, channel], {"units": units}
    coords = {
        "time": times.astype("datetime64[s]"),
        "lat": ("lat", np.rad2deg(sphere.lat[:, 0]), {"units": "degrees_north"}),
        "lon": ("lon", np.rad2deg(sphere.lon), {"units": "degrees_east"}),
    }
    attrs = {
        "title": "Simulated data, not real weather",
        "source": "wx demo: a barotropic vorticity model with an advected temperature",
    }
    return xr.Dataset(variables, coords, attrs)
