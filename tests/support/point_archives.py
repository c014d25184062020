"""Small archives on a list of points, with known values."""

import numpy as np
import xarray as xr

from wx_assets.sources import Contents, Piece, Points


def scattered(count):
    """Latitudes and longitudes of points that cover the globe evenly: a Fibonacci lattice."""
    index = np.arange(count)
    lat = np.rad2deg(np.arcsin(1 - (2 * index + 1) / count))
    return lat.round(3), (index * 137.508 % 360).round(3)


def point_weather(start="2001-01-01", steps=40, *, channels="abc", points=60, seed=0):
    """Random fields (time, channel, point), each channel in its own range."""
    noise = np.random.default_rng(seed).standard_normal((steps, len(channels), points))
    scale = np.arange(1, len(channels) + 1)[:, None]
    lat, lon = scattered(points)
    return xr.DataArray(
        (100 * scale + scale * noise).astype(np.float32),
        dims=("time", "channel", "point"),
        coords={
            "time": xr.date_range(start, periods=steps, freq="6h"),
            "channel": list(channels),
            "lat": ("point", lat),
            "lon": ("point", lon),
        },
    )


def write_points(path, data, areas=None):
    """Write (time, channel, point) as a NetCDF file of an unstructured grid."""
    dataset = data.to_dataset("channel").copy()
    for variable in dataset.data_vars.values():
        variable.attrs.setdefault("units", "K")
    dataset.lat.attrs["units"], dataset.lon.attrs["units"] = "degrees_north", "degrees_east"
    if areas is not None:
        for variable in dataset.data_vars.values():
            variable.attrs["cell_measures"] = "area: cell_area"
        dataset["cell_area"] = ("point", areas, {"units": "m2", "standard_name": "cell_area"})
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path, engine="netcdf4")


class PointReader:
    """A user's own reader of what `write_points` writes."""

    def __init__(self, file):
        self.dataset = xr.load_dataset(file, engine="h5netcdf")

    def describe(self):
        areas = self.dataset.get("cell_area")
        grid = {"lat": self.dataset.lat, "lon": self.dataset.lon, "points": Points(areas=areas)}
        pieces = []
        for name, variable in self.dataset.drop_vars("cell_area", errors="ignore").items():
            times = variable.time.values if "time" in variable.dims else None
            pieces.append(Piece(name=name, channels=[name], units=["K"], times=times, **grid))
        return Contents(pieces=pieces)

    def read(self, piece, box, out):
        values = np.atleast_2d(self.dataset[piece].values)
        out[:, 0, 0] = values[box.steps, box.columns]


def built_on_points(site, data, areas=None, **settings):
    """Build `data` (time, channel, point) in `site`, and open it."""
    write_points(site.data / "all.nc", data, areas)
    source = {"path": "data", "reader": "point_archives:PointReader"}
    return site.built(source=source, **settings)
