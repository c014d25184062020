"""What a user names with `--forecasts` or `--from`, and the dataset's settings that apply to it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from wx_assets.config.project import as_yaml
from wx_assets.config.schema import DatasetConfig
from wx_assets.config.selection import Selection
from wx_assets.config.sources import SourceConfig
from wx_assets.formulas.units import Conversion, conversion, same_units
from wx_assets.sources.model.protocol import Piece
from wx_assets.sources.model.selection import ChannelNames
from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.provenance import record_of
from wx_catalog.errors import WxError
from wx_catalog.settings.yaml_file import parse_document

Config = TypeVar("Config", bound=SourceConfig)
GivenSource = str | os.PathLike[str] | Mapping[str, Any]


def parse_source(given: GivenSource, flag: str, model: type[Config]) -> Config:
    """Read a path or an address, or else a mapping as under `source:`, perhaps as YAML text."""
    if isinstance(given, Mapping):
        text = as_yaml(given)
    elif isinstance(given, str) and given.lstrip().startswith("{"):
        text = given
    else:
        text = as_yaml({"path": os.fspath(given)})
    try:
        return parse_document(text, flag, model)
    except WxError as error:
        raise WxError(str(error).replace(f"{flag}, line 1:", f"{flag}:")) from None


def with_option_advice(error: WxError, flag: str) -> WxError:
    """Add to a reader's message how to set an option on a source that is not in wx.yaml."""
    if "`" not in str(error) or flag in str(error):
        return error
    return WxError(
        f"{error}\nHere, a source's options go into {flag}, as in "
        f"{flag} '{{path: FILE, rename: {{t: t2m}}}}'."
    )


def settings_of(ds: Dataset) -> DatasetConfig:
    """The settings that built a version, which today's wx.yaml may not have.

    Its `rename` holds those of its sources too.
    """
    record = record_of(artifacts_of(ds).folder, ds.version)
    settings = record["settings"]
    rename: dict[str, str] = {}
    for source in settings["source"]:
        rename |= source.get("rename") or {}
    kept = {key: settings[key] for key in (*Selection.model_fields, "stats") if key in settings}
    rename |= kept.get("rename", {})
    return DatasetConfig.model_validate(kept | {"source": "unused", "rename": rename})


def fitting_rename(
    pieces: Sequence[Piece], rename: Mapping[str, str], channels: Sequence[str]
) -> dict[str, str]:
    """The dataset's `rename`, unless the files have more of its channels without it."""

    def matches(rename: Mapping[str, str]) -> int:
        names = {name for piece in pieces for name in ChannelNames.of(piece, rename).channels}
        return len(names.intersection(channels))

    return dict(rename) if matches(rename) >= matches({}) else {}


def conversion_to(units: str, own_units: str, channel: str, notes: list[str]) -> Conversion:
    """How to get from a file's `own_units` to a channel's. If either is unknown, adds a note."""
    if same_units(own_units, units):
        return Conversion()
    if not own_units or not units:
        lacks = "it has" if units else "the dataset has"
        notes.append(
            f"{lacks} no units for {channel!r}, so both are taken to be {units or own_units!r}"
        )
        return Conversion()
    try:
        return conversion(own_units, units)
    except WxError as error:
        raise WxError(
            f"has {channel!r} in {own_units!r}, which cannot be converted to the "
            f"dataset's {units!r}. {error}"
        ) from None
