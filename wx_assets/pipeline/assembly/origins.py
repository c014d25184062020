"""Which file gave which frames of a store, for messages, splits by folder and provenance.

This is kept apart from the store, whose version must depend on its values alone. Both models are
saved as JSON under the names of their fields.
"""

from collections.abc import Sequence

from pydantic import BaseModel

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.sources.model.protocol import AlongGrid, Correction
from wx_catalog.errors import listing


class Origin(BaseModel):
    """One file, and the frames and channels of the store that come from it."""

    file: str  # Its label.
    first: int  # Frames of the store, both included.
    last: int
    channels: list[str]


class Origins(BaseModel):
    """What a build knows about the sources of one store."""

    store: str  # Its version.
    units: list[str]  # Of each of its channels.
    source_channels: list[str]  # Selected or not, in the source's order.
    static_files: list[str]
    notes: list[str]
    frames: list[Origin]
    corrections: list[Correction]
    accumulated: list[str]  # The channels that are sums over the dataset's step.
    along_grid: dict[str, AlongGrid] | None = None  # As in `Assembly`.
    recipes: dict[str, str] = {}  # In words, for each field that is more than a copy of a source's.

    @classmethod
    def of(
        cls,
        store: str,
        assembly: Assembly,
        static_files: list[str],
        notes: list[str],
        static_corrections: Sequence[Correction] = (),
        static_recipes: dict[str, str] | None = None,
    ) -> "Origins":
        """Summarize an assembly, with one origin for each file and range of frames."""
        channels_by_range: dict[tuple[str, int, int], list[str]] = {}
        corrections = [*assembly.corrections, *static_corrections]
        for source_slice, first, last, channels in assembly.contributions:
            label = source_slice.file.label
            for cause in source_slice.piece.corrections:
                corrections.append(Correction(label, cause))
            channels_by_range.setdefault((label, first, last), []).extend(channels)
        frames = [
            Origin(file=label, first=first, last=last, channels=channels)
            for (label, first, last), channels in channels_by_range.items()
        ]
        computed = assembly.recipes.computed
        recipes = {assembly.channels[index]: str(recipe) for index, recipe in computed.items()}
        for name, text in (static_recipes or {}).items():
            recipes[f"static({name})"] = text
        return cls(
            store=store,
            units=assembly.units,
            source_channels=assembly.source_channels,
            static_files=static_files,
            notes=notes,
            frames=frames,
            along_grid=assembly.along_grid,
            recipes=recipes,
            accumulated=assembly.accumulated,
            corrections=list(dict.fromkeys(corrections)),
        )

    def files(self, first: int, last: int, channels: Sequence[str] = ()) -> str:
        """Name, for a message, the files behind these frames of these channels, or of any."""
        labels = []
        for origin in self.frames:
            has_frames = origin.first <= last and first <= origin.last
            if has_frames and (not channels or set(channels) & set(origin.channels)):
                labels.append(origin.file)
        return listing(dict.fromkeys(labels), most=3)
