"""Hashes of what `regrid` and `derive` refer to outside wx.yaml, so that a change is noticed."""

from wx_assets.config.project import LoadedProject
from wx_assets.config.regrid import BorrowedGrid
from wx_assets.config.selection import Selection
from wx_assets.formulas.custom import code_hashes
from wx_catalog.errors import WxError


def referred_hashes(
    project: LoadedProject, selection: Selection
) -> dict[str, dict[str, str | None]]:
    """By setting, if it refers to any: a borrowed grid, or the user's own functions.

    A hash is None where the thing cannot be had. A build then says why.
    """
    hashes: dict[str, dict[str, str | None]] = {}
    if selection.regrid and isinstance(selection.regrid.to, BorrowedGrid):
        from wx_assets.pipeline.assembly.target_grid import target_grid  # It imports the readers.

        try:
            hashes["regrid"] = {"to": target_grid(project, selection.regrid).digest}
        except WxError:
            hashes["regrid"] = {"to": None}
    for entry in selection.derive.values():
        if entry.function and ":" in entry.function:
            of_functions = hashes.setdefault("derive", {})
            try:
                of_functions[entry.function] = " ".join(code_hashes(entry.function, project.root))
            except WxError:
                of_functions[entry.function] = None
    return hashes
