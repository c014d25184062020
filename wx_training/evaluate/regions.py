"""The parts of a grid that are scored apart: WeatherBench 2's three bands, and the user's own."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.grids.region import Region

Regions = Mapping[str, Region]

_BANDS = {
    "tropics": Region(lat=(-20, 20)),
    "northern_extratropics": Region(lat=(20, 90)),
    "southern_extratropics": Region(lat=(-90, -20)),
}


def parse_regions(texts: Iterable[str]) -> dict[str, Region]:
    """Read texts such as "alps=44,48,5,16". Without longitudes, a region is a band."""
    regions = {}
    for text in texts:
        name, _, edges = (part.strip() for part in text.rpartition("="))
        try:
            south, north, *lon = map(float, edges.split(","))
            region = Region.model_validate({"lat": (south, north), "lon": lon or None})
        except ValueError:
            name = ""
        if not name:
            raise WxError(
                f"--region {text!r:.60} is not NAME=SOUTH,NORTH,WEST,EAST in degrees. Write for "
                "example alps=44,48,5,16."
            )
        if max(abs(south), abs(north)) > 90:
            raise WxError(f"The region {name!r} has a latitude past 90. Give the latitudes first.")
        if name in regions:
            raise WxError(f"The region {name!r} is given twice. Give each its own name.")
        regions[name] = region
    return regions


def regions_as_text(regions: Mapping[str, Any]) -> list[str]:
    """Write regions in the form of wx.yaml, {"lat": ..., "lon": ...}, for `parse_regions`."""
    texts = []
    for name, edges in regions.items():
        try:
            region = Region.model_validate(edges)
        except ValidationError:
            raise WxError(
                f"The region {name!r} is {edges!r:.60}. Write it as in "
                '{"lat": [44, 48], "lon": [5, 16]}.'
            ) from None
        numbers = [*(region.lat or (-90, 90)), *(region.lon or ())]
        texts.append(f"{name}={','.join(map(repr, numbers))}")
    return texts


def region_masks(
    grid: Grid, interior: NDArray[np.bool_], own: Regions
) -> dict[str, NDArray[np.bool_]]:
    """The scored points (lat, lon) of each region. A band with none, or all, is left out."""
    lat, lon = grid.mesh
    masks = {}
    for name, region in {**_BANDS, **own}.items():
        mask = interior & region.contains_lat(lat) & region.contains_lon(lon)
        if name in own and not mask.any():
            raise WxError(
                f"The region {name!r} holds no scored point of the grid {grid}. Give its edges as "
                "south, north, west, east."
            )
        if name in own or 0 < mask.sum() < interior.sum():
            masks[name] = mask
    return masks
