"""Writing the demo's project: yearly CF NetCDF files, and a `wx.yaml` for them."""

from itertools import islice
from pathlib import Path

import numpy as np
import xarray as xr

from wx_assets.demo.atmosphere import CHANNELS, Atmosphere
from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import atomic_write

DATASET = "simulated"
_YEARS = (2001, 2002)
_HEADING = "# Written by `wx demo`. The data is simulated: it is not real weather.\n"
_CONFIG = f"""{_HEADING}\
datasets:
  {DATASET}:
    source: data
    splits:
      train: [2001, 2002-08]
      val: [2002-09, 2002-10]
      test: [2002-11, null]
    training: {{steps: 600, decay_steps: 600, rollout: {{500: 4}}, validate_every: 300}}
"""


def write_project(folder: Path) -> Path:
    """Write what is not there yet, and return the path of `wx.yaml`."""
    config = folder / "wx.yaml"
    try:
        if not (config.exists() and config.read_bytes().startswith(_HEADING.strip().encode())):
            if folder.exists() and any(not p.name.startswith(".") for p in folder.iterdir()):
                raise WxError(f"{folder}: holds other files. Give `wx demo` a new folder.")
            with atomic_write(config) as file:
                file.write(_CONFIG.encode())
        _write_years({year: folder / "data" / f"simulated_{year}.nc" for year in _YEARS})
    except OSError as error:
        raise WxError(
            f"{folder}: cannot be written ({error.strerror}). Give `wx demo` another folder."
        ) from error
    return config


def _write_years(paths: dict[int, Path]) -> None:
    if all(path.exists() for path in paths.values()):
        return
    atmosphere = Atmosphere()
    states = atmosphere.run(spin_up_days=40, hours=6)
    for year, path in paths.items():
        times = np.arange(f"{year}-01-01", f"{year + 1}-01-01", 6, dtype="datetime64[h]")
        values = np.array(list(islice(states, len(times))), np.float32)
        if path.exists():
            continue
        content = xr.Dataset(
            {
                name: (("time", "lat", "lon"), values[:, at], {"units": units})
                for at, (name, units) in enumerate(CHANNELS.items())
            },
            coords={
                "time": times.astype("datetime64[s]"),
                "lat": ("lat", np.rad2deg(atmosphere.sphere.lat[:, 0]), {"units": "degrees_north"}),
                "lon": ("lon", np.rad2deg(atmosphere.sphere.lon), {"units": "degrees_east"}),
            },
            attrs={
                "title": "Simulated data, not real weather",
                "source": "wx demo: a barotropic vorticity model with an advected temperature",
            },
        )
        with atomic_write(path) as file:
            file.write(content.to_netcdf(engine="scipy"))
