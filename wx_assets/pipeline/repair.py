"""`wx verify`, and with `--repair` making damaged files again from the sources."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from wx_assets.config.project import Project
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import list_source_files
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.provenance import files_of, record_of
from wx_catalog.errors import REPAIR, WxError
from wx_catalog.reuse.pool import Pool
from wx_catalog.storage.atomic import remove_tree, sync, temporary_beside
from wx_catalog.storage.locks import locked
from wx_catalog.upkeep.damage import Damage, find_damage, known_versions, parts_of_version

_UNIQUE = ("model", "scores")  # No build makes these again.
_BEYOND_REPAIR = (
    "The sources no longer give these files. Restore them from a copy of the catalog, or remove "
    "the versions with `wx gc`."
)


def verify(project: Project, name: str, *, mend: bool) -> dict[str, Any]:
    context = BuildContext.for_inspecting(
        project.folder(name), project.executor(project.dataset(name))
    )
    if not known_versions(context.folder):
        raise WxError(f"{project.catalog}: holds no built dataset {name!r}. Run `wx build`.")
    threads = context.workers.config.workers
    found, read = find_damage(context.folder, threads)
    left, advice = found, [REPAIR]
    if found and mend:
        advice = [*_repair(project, context, found), _BEYOND_REPAIR]
        left, _ = find_damage(context.folder, threads)
    hurt = {each.artifact for each in left}
    return {
        "damaged": [{"path": str(each.path), "cause": each.cause} for each in left],
        "repaired": sorted(map(str, {each.path for each in found} - {each.path for each in left})),
        "versions": [
            v
            for v in sorted(known_versions(context.folder))
            if hurt & parts_of_version(context.folder, v)
        ],
        "bytes_read": read,
        "advice": advice if left else [],
    }


def _repair(project: Project, context: BuildContext, damage: list[Damage]) -> list[str]:
    """Never moves "latest". Returns why any version could not be built again.

    A damaged shard stays until its replacement is ready, as most of it may still be readable.
    """
    folder, pool = context.folder, Pool(context.folder)
    with locked(folder.lock("build")):
        for each in damage:
            if each.pooled and each.artifact is None:
                _replace_in_pool(context, each.pooled, damage)
            elif each.artifact and not each.pooled and each.artifact.parent.name not in _UNIQUE:
                each.path.unlink(missing_ok=True)  # So that a build no longer counts it as whole.
        for place in {each.artifact for each in damage}:
            if place and place.parent.name == "climatology":  # It is made again on demand.
                remove_tree(place)
    causes = []
    for version in sorted(known_versions(folder), key=lambda v: folder.newest_record(v) or "")[
        ::-1
    ]:
        damage = _relink(context, pool, damage)
        if {each.artifact for each in damage} & parts_of_version(folder, version):
            try:
                _rebuild(project, context, version)
            except WxError as error:
                causes.append(f"Version {version} cannot be built again: {error}")
    _relink(context, pool, damage)
    return causes


def _replace_in_pool(context: BuildContext, name: str, damage: list[Damage]) -> None:
    """A catalog that was copied without its hard links may hold a good copy in some version."""
    path, bad = Pool(context.folder).path(name), {each.path for each in damage}
    path.unlink(missing_ok=True)
    for version in context.folder.versions("zarr_store"):
        with suppress(WxError, OSError):
            store = context.folder.artifact("zarr_store", version)
            for place, (_, pooled) in store.inventory.linked.items():
                if pooled == name and store.path / place not in bad:
                    path.hardlink_to(store.path / place)


def _rebuild(project: Project, context: BuildContext, version: str) -> None:
    """With its own settings, from those of its files that are still there."""
    record = record_of(context.folder, version)
    config = DatasetConfig(
        **record["settings"], executor=project.dataset(context.folder.name).executor
    )
    labels = frozenset(files_of(context.folder, record) or ())
    if not labels <= {file.label for file in list_source_files(project, config)}:
        labels = frozenset()  # Some were renamed or removed.
    build_dataset(
        BuildRequest(project, context.folder.name, other_config=config, repair_from=labels)
    )


def _relink(context: BuildContext, pool: Pool, damage: list[Damage]) -> list[Damage]:
    """Returns what is left."""
    left = []
    with locked(context.folder.lock("build")):
        for each in damage:
            if not (each.artifact and each.pooled and (size := pool.size(each.pooled))):
                left.append(each)
                continue
            each.path.parent.mkdir(parents=True, exist_ok=True)
            pool.link(each.pooled, temporary := temporary_beside(each.path))
            temporary.replace(each.path)
            temporary.unlink(missing_ok=True)  # Renaming a file onto itself leaves both names.
            sync(each.path.parent)
            inventory = Artifact.open(each.artifact).inventory
            name = each.path.relative_to(each.artifact).as_posix()
            if inventory.linked[name][0] != size:  # Another version of Blosc made it.
                linked = inventory.linked | {name: (size, each.pooled)}
                replace(inventory, linked=linked).write(each.artifact)
    return left
