"""Small imitations of ARCO-ERA5 and of WeatherBench 2's ERA5, the two public Zarr stores.

They have the real names, order of dimensions, chunks along time and level, codec, attributes and
time axes, as the projects' code and their users' reports give them. The grids are coarser, values
are made up, and only some steps are written. Both are Zarr 2, though ARCO's name ends in "v3".
"""

import json

import numpy as np
from numcodecs import Blosc

ARCO = "gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
WEATHERBENCH2 = "weatherbench2/datasets/era5/1959-2023_01_10-6h-64x32_equiangular_conservative.zarr"

_CODEC = Blosc("lz4", clevel=5, shuffle=Blosc.SHUFFLE)
_LEVELS_13 = [50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000]
_LEVELS_37 = [1, 2, 3, 5, 7, 10, 20, 30, 50, 70, *range(100, 250, 25), *range(250, 750, 50)]
_LEVELS_37 += range(750, 1001, 25)
# Each variable's short name and units, and the mean and spread of its made-up values.
_SURFACE = {
    "2m_temperature": ("t2m", "K", 280, 10),
    "10m_u_component_of_wind": ("u10", "m s**-1", 0, 8),
    "10m_v_component_of_wind": ("v10", "m s**-1", 0, 8),
    "mean_sea_level_pressure": ("msl", "Pa", 101_000, 900),
}
_ALOFT = {
    "geopotential": ("z", "m**2 s**-2", 0, 500),
    "temperature": ("t", "K", 255, 10),
    "specific_humidity": ("q", "kg kg**-1", 0.004, 0.003),
}
_STATIC = {
    "land_sea_mask": ("lsm", "(0 - 1)", 0.5, 0.5),
    "geopotential_at_surface": ("z", "m**2 s**-2", 4000, 4000),
    "soil_type": ("slt", "~", 3, 3),
}
_RAIN = ("tp", "m", 0.0002, 0.0002)


class _Store:
    """Writes Zarr 2 by hand, which takes no time for hundreds of arrays."""

    def __init__(self, path, attrs):
        self.path = path
        self.documents = {".zgroup": {"zarr_format": 2}, ".zattrs": attrs}
        self.random = np.random.default_rng(0)

    def array(self, name, sizes, chunks, dtype, attrs):
        (self.path / name).mkdir(parents=True)
        self.documents[f"{name}/.zattrs"] = {"_ARRAY_DIMENSIONS": list(sizes), **attrs}
        self.documents[f"{name}/.zarray"] = {
            "zarr_format": 2,
            "shape": list(sizes.values()),
            "chunks": list(chunks),
            "dtype": np.dtype(dtype).str,
            "compressor": _CODEC.get_config(),
            "fill_value": "NaN" if np.dtype(dtype).kind == "f" else None,
            "filters": None,
            "order": "C",
        }

    def chunk(self, name, number, values):
        key = ".".join([str(number), *"0" * (values.ndim - 1)])
        (self.path / name / key).write_bytes(_CODEC.encode(values))

    def coordinate(self, name, values, parts=1, **attrs):
        length = -(-len(values) // parts)
        self.array(name, {name: len(values)}, [length], values.dtype, attrs)
        for number, part in enumerate(np.resize(values, (parts, length))):
            self.chunk(name, number, part)

    def variable(self, name, facts, sizes, chunk_steps, numbers, *, is_constant=False):
        """`numbers` are those of the chunks along time that are written."""
        short_name, units, mean, spread = facts
        shape = [chunk_steps if dim == "time" else size for dim, size in sizes.items()]
        attrs = {"long_name": name.replace("_", " "), "short_name": short_name, "units": units}
        self.array(name, sizes, shape, "f4", attrs)
        if name == "geopotential":
            levels = np.array(_LEVELS_13 if sizes["level"] == len(_LEVELS_13) else _LEVELS_37)
            mean = 77_000 * np.log(1013 / levels)[:, None, None]
        values = None
        for number in numbers:
            if values is None or not is_constant:
                values = self.random.uniform(mean - spread, mean + spread, shape).astype("f4")
            self.chunk(name, number, values)

    def finish(self):
        for key, document in self.documents.items():
            (self.path / key).write_text(json.dumps(document, indent=4))
        consolidated = {"metadata": self.documents, "zarr_consolidated_format": 1}
        (self.path / ".zmetadata").write_text(json.dumps(consolidated, indent=4))
        return self.path


def _hours(origin, time):
    return int((np.datetime64(time, "h") - np.datetime64(origin, "h")).astype(int))


def write_arco(buckets, first, last, *, shape=(7, 12), variables=11):
    """Hourly from 1900 to 2050, with one chunk for each hour. Even static fields have that axis.

    The hours from `first` to `last` are written, and the very first of 1940. Further `variables`
    have only metadata: the real store has 273.
    """
    attrs = {
        "last_updated": "2026-06-01 03:27:53.232444+00:00",
        "valid_time_start": "1940-01-01",
        "valid_time_stop": "2025-12-31",
        "valid_time_stop_era5t": "2026-05-26",
    }
    store = _Store(buckets / ARCO, attrs)
    steps = _hours("1900", "2051")
    units = "hours since 1900-01-01 00:00:00"
    store.coordinate("time", np.arange(steps), 20, units=units, calendar="proleptic_gregorian")
    store.coordinate("level", np.array(_LEVELS_37), long_name="level", units="Hectopascal(hPa)")
    lat = np.linspace(90, -90, shape[0], dtype="f4")
    lon = np.linspace(0, 360, shape[1], endpoint=False, dtype="f4")
    store.coordinate("latitude", lat, long_name="latitude", units="degrees_north")
    store.coordinate("longitude", lon, long_name="longitude", units="degrees_east")

    written = [_hours("1900", "1940"), *range(_hours("1900", first), _hours("1900", last) + 1)]
    flat = {"time": steps, "latitude": shape[0], "longitude": shape[1]}
    aloft = {"time": steps, "level": len(_LEVELS_37), **flat}
    named = _SURFACE | {"total_precipitation": _RAIN} | _ALOFT | _STATIC
    for name, facts in named.items():
        sizes = aloft if name in _ALOFT else flat
        store.variable(name, facts, sizes, 1, written, is_constant=name in _STATIC)
    for number in range(variables - len(named)):
        store.variable(f"other_{number}", ("other", "J m**-2", 0, 1), flat, 1, [])
    return store.finish()


def write_weatherbench2(buckets, first, last, *, shape=(4, 8)):
    """Six-hourly from 1959 to 10 January 2023, in chunks of 100 steps with all 13 levels.

    Longitude comes before latitude, which ascends and has no poles. Neither has attributes, nor
    has the level. Static fields have no time axis. The chunks from `first` to `last` are written.
    """
    store = _Store(buckets / WEATHERBENCH2, {})
    hours = np.arange(0, _hours("1959", "2023-01-11"), 6)
    store.coordinate(
        "time", hours, 4, units="hours since 1959-01-01", calendar="proleptic_gregorian"
    )
    store.coordinate("level", np.array(_LEVELS_13))
    store.coordinate("latitude", -90 + (np.arange(shape[0]) + 0.5) * 180 / shape[0])
    store.coordinate("longitude", np.arange(shape[1]) * 360 / shape[1])

    written = range(_hours("1959", first) // 600, _hours("1959", last) // 600 + 1)
    plane = {"longitude": shape[1], "latitude": shape[0]}
    for name, facts in (_SURFACE | {"total_precipitation_6hr": _RAIN}).items():
        store.variable(name, facts, {"time": len(hours), **plane}, 100, written)
    for name, facts in _ALOFT.items():
        sizes = {"time": len(hours), "level": len(_LEVELS_13), **plane}
        store.variable(name, facts, sizes, 100, written)
    for name, facts in _STATIC.items():
        store.variable(name, facts, plane, None, [0])
    return store.finish()
