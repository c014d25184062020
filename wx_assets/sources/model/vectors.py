"""Pairing the two components of a vector, such as a wind, by their names."""

import re
from collections.abc import Collection
from typing import Literal

from wx_assets.sources.model.protocol import AlongGrid

Component = Literal["x", "y"]

# Finds the component in ecCodes' name of a parameter, such as "10 metre U wind component".
IN_GRIB_NAME = re.compile(r"\b([uv])\b.*component", re.IGNORECASE)
# On these, x and y are east and north.
GEOGRAPHIC_GRIB_GRIDS = (
    *("regular_ll", "regular_gg", "reduced_ll", "reduced_gg"),
    *("healpix", "mercator", "unstructured_grid"),
)

# Such as u, 10u, U_10M, uas, UGRD, u_850, 10m_u_component_of_wind and x_wind_10m.
_WIND_NAME = re.compile(
    r"(?:\d+m?_?)?([uv])(?:\d+m?|as?|o|grd|_?wi?nd|_component_of_wind)?(?:_[\d.]+m?)?"
    r"|([xy])_wind(?:_.*)?",
    re.IGNORECASE,
)

# Where a name may tell its component, the surest first: (text before, x's mark, y's, text after).
_MARKS = (
    ("", "eastward", "northward", ""),
    ("", "zonal", "meridional", ""),
    ("", "zocrtx", "mecrty", ""),  # NEMO's currents and stresses.
    ("", "zotaux", "metauy", ""),
    ("(?<![a-z])", "x", "y", "(?![a-z])"),  # x_wind_10m
    ("(?<![a-z])", "u", "v", "(?![a-z])"),  # u10, 10u, wind_u
    ("^", "u", "v", ""),  # uas, UGRD
    ("", "u", "v", "$"),  # siu, tauu
    ("", "x", "y", "$"),  # taux
    ("^", "x", "y", ""),  # xwind
)


def winds_by_name(
    names: Collection[str], x_axis: Literal[0, 1] = 1, *, x_rises: bool = True
) -> dict[str, AlongGrid]:
    """The fields that are named like winds, for a source that does not say how those point."""
    winds = {}
    for name in names:
        match = _WIND_NAME.fullmatch(name)
        if match:
            axis: Component = "x" if (match[1] or match[2]).lower() in "ux" else "y"
            partner = partner_name(name, axis, names)
            winds[name] = AlongGrid(
                axis=axis, partner=partner, x_axis=x_axis, x_rises=x_rises, is_stated=False
            )
    return winds


def partner_name(name: str, component: Component, in_file: Collection[str]) -> str:
    """The name of a vector's other component, or empty text if nothing suggests one.

    `in_file` are the file's own components along the other axis. The partner need not be among
    them, as many archives have a file for each variable.
    """
    by_convention = _names_by_convention(name, component)
    for candidate in by_convention:
        if candidate in in_file:
            return candidate
    for candidate in in_file:
        if _differ_in_one_mark(name, candidate):
            return candidate
    return by_convention[0] if by_convention else ""


def _names_by_convention(name: str, component: Component) -> list[str]:
    names = []
    for before, x_mark, y_mark, after in _MARKS:
        own, other = (x_mark, y_mark) if component == "x" else (y_mark, x_mark)
        match = re.search(before + own + after, name, re.IGNORECASE)
        if match is None:
            continue
        if match[0].isupper():
            other = other.upper()
        elif match[0].istitle():
            other = other.title()
        names.append(name[: match.start()] + other + name[match.end() :])
    return names


def _differ_in_one_mark(one: str, other: str) -> bool:
    """As COSMO's AUMFL_S and AVMFL_S do."""
    if len(one) != len(other):
        return False
    differences = [{a, b} for a, b in zip(one.lower(), other.lower(), strict=True) if a != b]
    return differences in ([{"u", "v"}], [{"x", "y"}])
