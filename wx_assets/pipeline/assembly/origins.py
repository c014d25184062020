"""Which file gave which frames: what a build knows that the store's version must not."""

from collections.abc import Sequence

from pydantic import BaseModel

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_catalog.errors import listing


class Origin(BaseModel):
    file: str
    first: int  # Frames of the store, both included.
    last: int
    channels: list[str]


class Origins(BaseModel):
    store: str
    units: list[str]
    source_channels: list[str]
    static_files: list[str]
    notes: list[str]
    frames: list[Origin]

    @classmethod
    def of(
        cls, store: str, assembly: Assembly, static_files: list[str], notes: list[str]
    ) -> "Origins":
        spans: dict[tuple[str, int, int], list[str]] = {}
        for each in assembly.placements:
            span = each.source_slice.file.label, int(each.frames.min()), int(each.frames.max())
            spans.setdefault(span, []).extend(assembly.channels[at] for at in each.channels)
        frames = [
            Origin(file=file, first=first, last=last, channels=channels)
            for (file, first, last), channels in spans.items()
        ]
        units, known = assembly.units, assembly.source_channels
        return cls(
            store=store,
            units=units,
            source_channels=known,
            static_files=static_files,
            notes=notes,
            frames=frames,
        )

    def files(self, first: int, last: int, channels: Sequence[str] = ()) -> str:
        """The files that gave any of these frames, for a message."""
        return listing(
            dict.fromkeys(
                origin.file
                for origin in self.frames
                if origin.first <= last and first <= origin.last
                if not channels or set(channels) & set(origin.channels)
            ),
            most=3,
        )
