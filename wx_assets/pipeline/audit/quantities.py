"""The common variables: their names in the main archives, and the values that they can have.

The limits lie well beyond all records, and leave room for the noise of packing and of a model's
numerics, so a value outside them is never weather. Names are those of ECMWF, CMIP, NCEP, WRF and
WeatherBench.
"""

from math import inf
from typing import NamedTuple

from wx_assets.pipeline.audit import units
from wx_assets.pipeline.audit.units import Units


class Quantity(NamedTuple):
    """One physical quantity, in one kind of units."""

    noun: str
    units: Units
    lowest: float  # This and the next are in the first of `units`.
    highest: float
    names: str  # In lower case, with spaces between them.
    highest_in_day: float = inf  # Of a sum, if it covers a day or less.


# In WRF, `T` is a departure from 300 K, and `SST` is zero on land. Other archives differ.
NEVER_CHECKED = ("T", "SST")
# These stand for other things too, so they count only with a level or with units that settle it.
SHORT_NAMES = "t u v z q r ta ua va ts ps sp pr cp sf sd cc cl ci rh ws gh air temp snow rain"

_PRECIPITATION = (
    "tp cp lsp sf csf lsf pr prc prsn apcp acpcp ncpcp precip precipitation prcp rain rainfall "
    "total_precipitation convective_precipitation large_scale_precipitation snowfall "
    "total_precipitation_6hr total_precipitation_12hr total_precipitation_24hr "
    "precipitation_amount"
)
_SUNSHINE = (
    "ssrd ssrdc ssr tsr tisr fdir rsds rsdt rsus rsut dswrf sdswrf uswrf swdown swdnb acswdnb "
    "msdwswrf avg_sdswrf surface_solar_radiation_downwards surface_net_solar_radiation "
    "toa_incident_solar_radiation mean_surface_downward_short_wave_radiation_flux"
)
_THERMAL_RADIATION = (
    "strd rlds rlus rlut dlwrf sdlwrf ulwrf glw lwdnb aclwdnb msdwlwrf avg_sdlwrf "
    "surface_thermal_radiation_downwards mean_surface_downward_long_wave_radiation_flux"
)

GEOPOTENTIAL = Quantity(
    "geopotential",
    units.HEIGHT,
    -12_000,  # `z` is the sea floor too.
    200_000,
    "z gh zg hgt geopotential geopotential_height geopotential_at_surface",
)
# By pressure in hPa, the limits of geopotential height in metres.
HEIGHTS_OF_LEVELS = {
    1000: (-2000, 1500),
    925: (-1300, 2000),
    850: (-600, 2600),
    700: (1000, 4200),
    600: (2200, 5400),
    500: (3600, 6800),
    400: (5000, 8500),
    300: (6800, 10_800),
    250: (7800, 12_000),
    200: (9000, 13_600),
    150: (10_500, 15_600),
}

QUANTITIES = (
    GEOPOTENTIAL,
    Quantity(
        "temperature near the ground",
        units.TEMPERATURE,
        160,
        355,
        "t2m 2t t2 tas tasmax tasmin mx2t mn2t tmax tmin tmp2m 2m_temperature",
    ),
    Quantity(
        "air temperature",
        units.TEMPERATURE,
        80,
        450,
        "t ta air tmp temp temperature air_temperature",
    ),
    Quantity(
        "dew point", units.TEMPERATURE, 130, 325, "d2m 2d td2 tdps dpt 2m_dewpoint_temperature"
    ),
    Quantity(
        "surface temperature",
        units.TEMPERATURE,
        140,
        390,
        "skt ts tsk skin_temperature stl1 stl2 stl3 stl4 soil_temperature_level",
    ),
    Quantity(
        "sea temperature",
        units.TEMPERATURE,
        190,
        335,
        "sst sstk tos analysed_sst sea_surface_temperature",
    ),
    Quantity(
        "sea-level pressure",
        units.PRESSURE,
        80_000,
        120_000,
        "msl psl slp mslp prmsl mslet mean_sea_level_pressure air_pressure_at_mean_sea_level",
    ),
    Quantity(
        "surface pressure",
        units.PRESSURE,
        25_000,
        120_000,
        "sp ps psfc surface_pressure surface_air_pressure",
    ),
    Quantity(
        "wind near the ground",
        units.SPEED,
        -170,
        170,
        "u10 v10 10u 10v u10m v10m u100 v100 100u 100v u100m v100m uas vas "
        "10m_u_component_of_wind 10m_v_component_of_wind "
        "100m_u_component_of_wind 100m_v_component_of_wind",
    ),
    Quantity(
        "wind",
        units.SPEED,
        -400,
        400,
        "u v ua va uwnd vwnd ugrd vgrd u_component_of_wind v_component_of_wind "
        "eastward_wind northward_wind",
    ),
    Quantity(
        "wind speed",
        units.SPEED,
        -2,
        400,
        "ws si10 10si sfcwind wspd gust fg10 10fg i10fg wind_speed 10m_wind_speed",
    ),
    Quantity(
        "relative humidity",
        units.FRACTION,
        -0.3,
        2.6,  # Over ice, cold air holds far more than 100%.
        "r rh r2 2r rh2 rh2m hur hurs rhum relative_humidity",
    ),
    Quantity(
        "specific humidity",
        units.MASS_FRACTION,
        -0.005,
        0.08,
        "q q2 sh2 2sh hus huss shum spfh qvapor specific_humidity",
    ),
    Quantity(
        "the water in a column",
        units.WATER_DEPTH,
        -0.005,
        0.3,
        "tcwv prw pwat pr_wtr total_column_water_vapour",
    ),
    # A running total may cover a year, and in WRF a whole run.
    Quantity("precipitation", units.WATER_DEPTH, -0.001, 30, _PRECIPITATION, highest_in_day=3),
    Quantity("precipitation", units.WATER_DEPTH, -0.001, 3000, "rainc rainnc snownc"),
    Quantity(
        "precipitation",
        units.WATER_RATE,
        -1e-7,
        1e-3,
        f"{_PRECIPITATION} prate cprat tprate mtpr avg_tprate precipitation_flux "
        "mean_total_precipitation_rate",
    ),
    Quantity(
        "snow depth",
        units.WATER_DEPTH,
        -0.01,
        5000,  # Some models let snow pile up on ice sheets.
        "sd sde snd snw snod sdwe weasd snow snowh snow_depth",
    ),
    Quantity(
        "cloud cover",
        units.FRACTION,
        -0.1,
        1.1,
        "tcc lcc mcc hcc cc cl clt tcdc lcdc mcdc hcdc cldfra total_cloud_cover low_cloud_cover "
        "medium_cloud_cover high_cloud_cover fraction_of_cloud_cover cloud_area_fraction",
    ),
    Quantity(
        "sea ice cover",
        units.FRACTION,
        -0.1,
        1.1,
        "ci siconc siconca sic icec seaice xice ice_conc sea_ice_cover sea_ice_area_fraction",
    ),
    Quantity("the share of land", units.FRACTION, -0.1, 1.1, "lsm sftlf landmask land_sea_mask"),
    Quantity(
        "soil moisture",
        units.VOLUME_FRACTION,
        -0.1,
        1.1,
        "swvl1 swvl2 swvl3 swvl4 soilw smois volumetric_soil_water_layer",
    ),
    Quantity("solar radiation", units.ENERGY_FLUX, -50, 2500, _SUNSHINE),
    Quantity("solar radiation", units.ENERGY_PER_AREA, -3e5, 1e12, _SUNSHINE),
    Quantity("thermal radiation", units.ENERGY_FLUX, -50, 1400, _THERMAL_RADIATION),
    Quantity("thermal radiation", units.ENERGY_PER_AREA, -3e5, 1e12, _THERMAL_RADIATION),
    Quantity(
        "CAPE", units.SPECIFIC_ENERGY, -1000, 1e5, "cape convective_available_potential_energy"
    ),
)
