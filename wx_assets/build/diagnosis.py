"""Once a build has failed on some files, finding what else would stop it, at little cost."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wx_assets.build.assembly.channels import choose_channels
from wx_assets.build.assembly.supply import Supply
from wx_assets.build.assembly.survey import Survey, survey
from wx_assets.build.audit.verdict import empty_channel
from wx_assets.build.fingerprints import SourceFile
from wx_assets.build.stage import Stage
from wx_assets.sources.found import UnreadableError
from wx_training.errors import WxError, listing


def all_faults(error: UnreadableError, files: Sequence[SourceFile], stage: Stage) -> WxError:
    """Other files' headers are read, and each channel up to its first finite value."""
    lines = str(error).splitlines()
    with suppress(WxError):
        found = _readable(files, lines, stage)
        for name in choose_channels(found, stage.config)[0]:
            givers = [supply for supply in found.supplies if name in supply.names.channels]
            if not any(_has_values(supply, name) for supply in givers if len(supply.times)):
                lines.append(empty_channel(listing((s.file.label for s in givers), 3), name))
    return WxError("\n".join(lines))


def _readable(files: Sequence[SourceFile], lines: list[str], stage: Stage) -> Survey:
    """Adds to `lines` for the files that are not."""
    named = set(lines)
    labels = {line[:at] for line in named for at in range(len(line)) if line[at] == ":"}
    others = [
        replace(file, hash=file.hash or file.label) for file in files if file.label not in labels
    ]
    try:
        return survey(stage, others)
    except UnreadableError as error:
        if not (more := [line for line in str(error).splitlines() if line not in named]):
            raise
        lines += more
        return _readable(others, lines, stage)


def _has_values(supply: Supply, channel: str) -> bool:
    at = [supply.names.channels.index(channel)]
    with supply.file.opened() as source:
        batches = supply.batches(slice(0, len(supply.times)), 1)
        return any(np.isfinite(supply.fields(source, steps, at)).any() for steps in batches)
