"""The variables of the recipes: what archives call them, their units, and what can replace them."""

from typing import NamedTuple


class KnownVariable(NamedTuple):
    """One variable, whose key is ECMWF's short name."""

    units: str  # ERA5's. Empty where any will do.
    # In Copernicus' NetCDF and in GRIB, which wx names alike, and in WeatherBench 2 and ARCO-ERA5.
    other_names: tuple[str, ...] = ()
    is_sum: bool = False


class Substitute(NamedTuple):
    """A built-in function of `derive` that gives a variable from others."""

    function: str
    inputs: tuple[str, ...]


ON_LEVELS = {
    "z": KnownVariable("m2 s-2", ("geopotential",)),
    "t": KnownVariable("K", ("temperature",)),
    "u": KnownVariable("m s-1", ("u_component_of_wind",)),
    "v": KnownVariable("m s-1", ("v_component_of_wind",)),
    "w": KnownVariable("Pa s-1", ("vertical_velocity",)),
    "q": KnownVariable("kg kg-1", ("specific_humidity",)),
    "r": KnownVariable("", ("relative_humidity",)),
    "gh": KnownVariable("", ("geopotential_height",)),
}
AT_THE_SURFACE = {
    "2t": KnownVariable("K", ("t2m", "2m_temperature")),
    "2d": KnownVariable("K", ("d2m", "2m_dewpoint_temperature")),
    "2r": KnownVariable("", ("r2",)),
    "10u": KnownVariable("m s-1", ("u10", "10m_u_component_of_wind")),
    "10v": KnownVariable("m s-1", ("v10", "10m_v_component_of_wind")),
    "100u": KnownVariable("m s-1", ("u100", "100m_u_component_of_wind")),
    "100v": KnownVariable("m s-1", ("v100", "100m_v_component_of_wind")),
    "msl": KnownVariable("Pa", ("mean_sea_level_pressure", "prmsl")),
    "sp": KnownVariable("Pa", ("surface_pressure",)),
    "skt": KnownVariable("K", ("skin_temperature",)),
    "tcw": KnownVariable("kg m-2", ("total_column_water",)),
    "tcwv": KnownVariable("kg m-2", ("total_column_water_vapour", "total_column_water_vapor")),
    "tp": KnownVariable("m", ("total_precipitation_6hr", "total_precipitation"), is_sum=True),
    "cp": KnownVariable(
        "m", ("convective_precipitation_6hr", "convective_precipitation"), is_sum=True
    ),
    "z": KnownVariable("m2 s-2", ("z_surface", "geopotential_at_surface")),
    "lsm": KnownVariable("", ("land_sea_mask",)),
    "slt": KnownVariable("", ("soil_type",)),
    "sdor": KnownVariable("", ("standard_deviation_of_orography",)),
    "slor": KnownVariable("", ("slope_of_sub_gridscale_orography",)),
}

SUBSTITUTES_ON_LEVELS = {
    "z": Substitute("geopotential", ("gh",)),
    "q": Substitute("specific_humidity", ("t", "r")),
}
SUBSTITUTES_AT_THE_SURFACE = {
    "2d": Substitute("dewpoint", ("2t", "2r")),
    "tcwv": Substitute("column_integral", ("q", "sp")),
}
