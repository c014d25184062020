"""The setting `regrid`: the grid that a dataset is put on, and by which method."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from wx_assets.config.sources import Name
from wx_catalog.settings.base import Settings

Method = Literal["conservative", "bilinear", "nearest", "commonest"]


class BorrowedGrid(Settings):
    """A target grid that is taken from a file, or from another dataset of the project."""

    file: str | None = Field(default=None, min_length=1)
    dataset: Name | None = None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.file is None) == (self.dataset is None):
            raise ValueError("name either a `file` or a `dataset`")
        return self


class RegridConfig(Settings):
    """The target grid, and how values get there.

    Attributes:
        to: The target grid: a step in degrees, a name such as `O96`, `N320`, `F80` or `H64`, or a
            mapping with the `file` or the `dataset` whose grid to take.
        method: `conservative`, `bilinear`, `nearest` or `commonest`.
        methods: Another method for some channels, variables or static fields, by name. By default
            classes and directions get one that suits them.
        min_valid: A target point is missing where less than this share of it has values.
        poles: Whether a grid in degrees has rows on the poles. With `false`, its rows lie at the
            centres of cells.
        order: The order of HEALPix's points: `ring` or `nested`.
        unmarked_winds: How the winds of a rotated or projected grid point, where their source does
            not say: `along_grid` or `east_north`.
    """

    to: float | str | BorrowedGrid
    method: Method = "conservative"
    methods: dict[Name, Method] = {}
    min_valid: float = Field(default=0.5, ge=0, le=1)
    poles: bool = True
    order: Literal["ring", "nested"] = "ring"
    unmarked_winds: Literal["along_grid", "east_north"] | None = None

    @field_validator("to", mode="before")
    @classmethod
    def _as_target(cls, target: Any) -> Any:
        if isinstance(target, dict):  # Checked here, so that its own error is the only one.
            return BorrowedGrid.model_validate(target)
        if not isinstance(target, int | float | str | BorrowedGrid) or isinstance(target, bool):
            raise ValueError(
                f"{target!r} is no grid. Write a step in degrees such as 1.5, a name such as O96, "
                "{file: grid.nc} or {dataset: other}"
            )
        if isinstance(target, str) and target.replace(".", "", 1).isdecimal():
            return float(target)
        return target

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if not self.poles and not isinstance(self.to, float):
            raise ValueError("`poles` goes with a step in degrees only, such as `to: 5.625`")
        is_healpix = isinstance(self.to, str) and self.to.upper().startswith("H")
        if self.order != "ring" and not is_healpix:
            raise ValueError("`order` goes with HEALPix only, such as `to: H64`")
        return self


def _in_full(value: Any) -> Any:
    """A target alone is short for `{to: target}`."""
    is_borrowed = isinstance(value, dict) and bool(value) and value.keys() <= {"file", "dataset"}
    if is_borrowed or not isinstance(value, dict | RegridConfig):
        return {"to": value}
    return value


Regrid = Annotated[RegridConfig, BeforeValidator(_in_full)]
