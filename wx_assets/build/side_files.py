"""What a build reads besides its sources and `wx.yaml`: event lists and borrowed statistics."""

from contextlib import suppress
from pathlib import Path

from wx_assets.build.stage import Stage
from wx_assets.build.stats.borrowed import FILES, STRIDE_FILES
from wx_assets.config.events import EventFile
from wx_training.artifacts.files import file_hash
from wx_training.errors import WxError


def side_files(stage: Stage) -> dict[str, dict[str, str | None]]:
    """For the settings `events` and `stats`, a hash of each thing that they refer to."""
    stats, place = stage.config.stats, stage.project.place
    lists = [how.csv for how in stage.config.events.values() if isinstance(how, EventFile)]
    stems = [*FILES.values(), *(f"{s}{n}" for s in STRIDE_FILES.values() for n in stats.strides)]
    arrays = [f"{stats.folder}/{stem}.npy" for stem in stems] if stats.folder else []
    found = {
        key: {label: _hash(place(label)) for label in labels}
        for key, labels in (("events", lists), ("stats", arrays))
    }
    if stats.version:
        with suppress(WxError):
            lender = stage.project.folder(stats.dataset or stage.folder.name)
            found["stats"][stats.version] = lender.resolve(stats.version)
    return found


def _hash(path: Path) -> str | None:
    try:
        return file_hash(path)
    except OSError:
        return None
