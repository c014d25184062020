"""`wx status`: which assets are stale and why, and what a build would read and write.

It writes nothing, and reads as little of the sources as it can.
"""

from typing import Any

from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.staleness import find_staleness
from wx_catalog.errors import WxError


def status(project: LoadedProject, name: str) -> dict[str, Any]:
    """Return what `wx status --json` prints. If the sources would stop a build, `problem` says why.

    If the version was built elsewhere and its sources are not here, `sources_checked` is false.
    """
    found = find_staleness(project, name)
    result: dict[str, Any] = {
        "version": found.latest_version,
        "up_to_date": not found.stale,
        "stale": found.stale,
        "files": found.changed_files,
        "settings": found.changed_settings,
        "source_bytes_to_read": found.bytes_to_hash,
        "bytes_to_write": 0,
        "problem": None,
        "sources_checked": found.files is not None,
    }
    if found.files is None:
        problem = "Its sources are not here. Build it where they are, and pull it again."
        return result | {"problem": problem if found.stale else None}
    if "zarr_store" not in found.stale:
        return result

    # Slow to import, and needless while the store is up to date.
    from wx_assets.pipeline.assembly.assemble import assemble
    from wx_assets.pipeline.inventory.inventory import take_inventory
    from wx_assets.pipeline.store.pending_shards import PendingShards
    from wx_assets.pipeline.store.zarr_store import find_built_store

    config = project.dataset(name)
    context = BuildContext.for_inspecting(project.folder(name), project.executor(config))
    # Some earlier build, if not the latest, may have made the store for these very inputs.
    if find_built_store(context.cache, project, config, found.versions["source_files"]):
        return result
    try:
        assembly = assemble(take_inventory(context, found.files, config), config, project)
    except WxError as error:
        return result | {"problem": str(error)}
    pending = PendingShards(context.cache, assembly, config.encoding)
    result["source_bytes_to_read"] += pending.bytes_to_read
    result["bytes_to_write"] = pending.bytes_to_write
    return result
