"""Leaving out the variables that a dataset takes only by name, such as those on a mesh's edges."""

import re
from collections.abc import Mapping

from wx_assets.config.selection import Selection
from wx_assets.sources.model.protocol import Contents
from wx_catalog.errors import listing


def without_unnamed(
    contents: Contents, selection: Selection, rename: Mapping[str, str]
) -> Contents:
    """A file's contents less those of `only_if_named` that the dataset would take unasked.

    They are noted, unless `channels` says what is wanted.
    """
    if not contents.only_if_named:
        return contents
    static = {piece.name for piece in contents.pieces if piece.times is None}
    named = [
        *(selection.named_channels or ()),
        *(selection.static or ()),
        *selection.formula_inputs,
    ]
    left_out = set()
    names_by_cause: dict[str, list[str]] = {}
    for name, cause in contents.only_if_named.items():
        with_any_level = re.compile(rf"{re.escape(rename.get(name, name))}(_-?[\d.]+)?")
        needs_a_name_anyway = selection.named_channels is not None and name not in static
        if not needs_a_name_anyway and not any(map(with_any_level.fullmatch, named)):
            left_out.add(name)
            names_by_cause.setdefault(cause, []).append(repr(name))
    notes = [
        f"left out {listing(names, 6)}, because {cause}" for cause, names in names_by_cause.items()
    ]
    update = {
        "pieces": [piece for piece in contents.pieces if piece.name not in left_out],
        "refused": {name: why for name, why in contents.refused.items() if name not in left_out},
        "only_if_named": {},
    }
    return contents.model_copy(update=update).noting([] if selection.channels else notes)
