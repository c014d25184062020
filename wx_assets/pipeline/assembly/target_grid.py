"""The grid that `regrid.to` names: one that is defined, that of a file, or another dataset's."""

from wx_assets.config.project import LoadedProject
from wx_assets.config.regrid import BorrowedGrid, RegridConfig
from wx_assets.config.sources import SourceConfig
from wx_assets.sources.discover import find_files
from wx_assets.sources.grid_file import pieces_with_grids
from wx_assets.sources.model.found import naming_file
from wx_assets.sources.model.orientation import Orientation, same_grid
from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.grids.named import named_grid


def target_grid(project: LoadedProject, regrid: RegridConfig) -> Grid:
    """The whole target, before `region` and the sources' extent cut it."""
    target = regrid.to
    try:
        if not isinstance(target, BorrowedGrid):
            return named_grid(target, poles=regrid.poles, order=regrid.order)
        if target.dataset:
            return _grid_of_dataset(project, target.dataset)
        return _grid_of_file(project, str(target.file))
    except WxError as error:
        raise WxError(f"`regrid.to` in wx.yaml gives no grid. {error}") from None


def _grid_of_dataset(project: LoadedProject, name: str) -> Grid:
    folder = project.folder(name)
    if folder.latest() is None:
        project.dataset(name)  # Only to refuse an unknown name.
        raise WxError(f"The dataset {name!r} has not been built. Run `wx build {name}` first.")
    return DatasetArtifacts(folder, folder.resolve(None)).store.grid


def _grid_of_file(project: LoadedProject, path: str) -> Grid:
    file, *_ = find_files([SourceConfig(path=path)], None, project.root, excluded=set())
    pieces = pieces_with_grids(file)
    with naming_file(file.label):
        grids = {(id(piece.lat), id(piece.lon)): piece for piece in pieces}
        if not grids:
            raise WxError("has no field with latitudes and longitudes. Name a file that has one")
        first, *others = (Orientation.of_piece(piece).grid for piece in grids.values())
        for other in others:
            if not same_grid(other, first):
                raise WxError(f"has fields on {first} and on {other}. Name a file with one grid")
    return first
