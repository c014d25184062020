"""Reading a source's headers once, so that `wx init` can try settings on them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inventory.descriptions import describe_files
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.inventory import SourceInventory, take_inventory
from wx_assets.sources.model.found import FoundFile
from wx_assets.sources.model.protocol import Contents
from wx_assets.sources.stores.blocks import StoreDescription, select_steps
from wx_catalog.times import TimeAxis

_STEPS_TRIED = 2000


@dataclass(frozen=True)
class SourceSurvey:
    """What a source's files hold.

    A store may have hundreds of variables on one axis of a million times. All are alike there, so
    only the first times are kept in the inventory, and `with_later_times` adds the others.
    """

    context: BuildContext
    described: list[SourceFile]  # Each has its description in place of its content.
    later_seconds: NDArray[np.int64]

    @classmethod
    def of(
        cls, project: LoadedProject, name: str, files: list[SourceFile], *, whole: bool = False
    ) -> "SourceSurvey":
        """Read the headers of a dataset's files. With `whole`, all times are kept."""
        executor = project.executor(project.dataset(name))
        context = BuildContext.for_inspecting(project.folder(name), executor)
        all_contents = describe_files(context, files)
        later_seconds = (
            np.zeros(0, np.int64) if whole else _one_time_axis(all_contents)[_STEPS_TRIED:]
        )
        if len(later_seconds):
            all_contents = [_first_times_of(contents) for contents in all_contents]
        described = [
            replace(file, content=StoreDescription(contents))
            for file, contents in zip(files, all_contents, strict=True)
        ]
        return cls(context, described, later_seconds)

    def inventory(self, config: DatasetConfig) -> SourceInventory:
        """The inventory under these settings. No values can be read through it."""
        return take_inventory(self.context, self.described, config)

    def with_later_times(self, times: TimeAxis) -> TimeAxis:
        """A dataset's times, continued at their step over those that the inventory leaves out."""
        later = self.later_seconds
        length, unit = times.step
        if unit == "seconds" and length:
            later = later[(later - times.seconds[-1]) % length == 0]
        return TimeAxis(np.concatenate([times.seconds, later]), times.calendar)


def unhashed(found: list[FoundFile]) -> list[SourceFile]:
    """The files with each label in place of a hash, for which every byte would be read."""
    return [
        SourceFile(file.label, file.options, file.content, hash=file.label, reading="")
        for file in found
    ]


def _one_time_axis(all_contents: list[Contents]) -> NDArray[np.int64]:
    """The rising times that all variables of a single file or store share, or else none."""
    none = np.zeros(0, np.int64)
    axes = [piece.times for piece in all_contents[0].pieces if piece.times is not None]
    if len(all_contents) > 1 or not axes or not all(isinstance(axis, np.ndarray) for axis in axes):
        return none
    are_alike = all(axis is axes[0] or np.array_equal(axis, axes[0]) for axis in axes)
    return axes[0] if are_alike and (np.diff(axes[0]) > 0).all() else none


def _first_times_of(contents: Contents) -> Contents:
    first = np.arange(_STEPS_TRIED)
    pieces = [
        piece if piece.times is None else select_steps(piece, first) for piece in contents.pieces
    ]
    return contents.model_copy(update={"pieces": pieces})
