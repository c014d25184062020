"""Once a build has failed on some files, finding what else would stop it, at little cost."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wx_assets.build.audit.verdict import empty_channel
from wx_assets.build.fingerprints import SourceFile
from wx_assets.build.stage import Stage
from wx_assets.build.store.survey import Supply, survey
from wx_assets.sources.formats import UnreadableError
from wx_assets.sources.protocol import Box
from wx_training.errors import WxError, listing

_PROBE_BYTES = 16 << 20


def all_faults(error: UnreadableError, files: Sequence[SourceFile], stage: Stage) -> WxError:
    """Other files' headers are read, and each channel up to its first finite value."""
    lines, wanted = str(error).splitlines(), stage.config.channels
    with suppress(WxError):
        supplies = _readable(files, lines, stage)
        known = list(dict.fromkeys(name for supply in supplies for name in supply.channels))
        for at, name in enumerate(known):
            givers = [supply for supply in supplies if name in supply.channels]
            is_wanted = wanted is None or name in wanted or at in wanted
            if is_wanted and not any(_has_values(supply, name) for supply in givers):
                lines.append(empty_channel(listing((s.file.label for s in givers), 3), name))
    return WxError("\n".join(lines))


def _readable(files: Sequence[SourceFile], lines: list[str], stage: Stage) -> list[Supply]:
    """Adds to `lines` for the files that are not."""
    named = set(lines)
    labels = {line[:at] for line in named for at in range(len(line)) if line[at] == ":"}
    others = [
        replace(file, hash=file.hash or file.label) for file in files if file.label not in labels
    ]
    try:
        return survey(stage.cache, others, stage.workers).supplies
    except UnreadableError as error:
        if not (more := [line for line in str(error).splitlines() if line not in named]):
            raise
        lines += more
        return _readable(others, lines, stage)


def _has_values(supply: Supply, channel: str) -> bool:
    shape, steps = supply.orientation.grid.shape, len(supply.times)
    count = max(_PROBE_BYTES // (4 * shape[0] * shape[1]), 1)
    with supply.file.opened() as source:
        for first in range(0, steps, count):
            out = np.empty((min(count, steps - first), 1, *shape), np.float32)
            box = Box(slice(first, first + len(out)), [supply.channels.index(channel)])
            source.read(supply.piece, box, out)
            if np.isfinite(out).any():
                return True
    return False
