"""What Dagster has on record of a dataset's assets, and where that lags behind the catalog."""

from typing import Any

import dagster as dg

from wx_assets.defs.data_specs import parent_keys
from wx_assets.defs.dataset_ref import DatasetRef
from wx_assets.pipeline.execution.revisions import code_version


def last_materialization(
    instance: dg.DagsterInstance, key: dg.AssetKey
) -> dg.AssetMaterialization | None:
    """The event that the page of an asset shows."""
    event = instance.get_latest_materialization_event(key)
    return event.asset_materialization if event else None


def lagging_assets(
    ref: DatasetRef, instance: dg.DagsterInstance, versions: dict[str, str]
) -> set[str]:
    """Those of the assets with these `versions` that Dagster does not show as fresh at them.

    It may lack one, have it at another version or as made from other inputs, or show it as failed.
    `versions` holds the parents of each of its assets.
    """
    current = {ref.key(asset): version for asset, version in versions.items()}
    other_datasets = parent_keys(ref, "source_files")
    records = instance.get_asset_records([*current, *other_datasets])
    entries = {record.asset_entry.asset_key: record.asset_entry for record in records}
    for key in other_datasets:
        version = _version_of(entries.get(key))
        if version is not None:
            current[key] = version

    lagging = set()
    for asset, version in versions.items():
        entry = entries.get(ref.key(asset))
        made_from = {key: current.get(key) for key in parent_keys(ref, asset)}
        is_recorded = _version_of(entry) == version and _has_provenance(entry, asset, made_from)
        if not is_recorded or _shows_as_failed(instance, entry):
            lagging.add(asset)
    return lagging


def _version_of(entry: Any) -> str | None:
    if entry is None or entry.last_materialization is None:
        return None
    version = entry.last_materialization.asset_materialization.metadata.get("version")
    return None if version is None else str(version.value)


def _has_provenance(entry: Any, asset: str, made_from: dict[dg.AssetKey, str | None]) -> bool:
    """Whether it was made by today's code from these versions. None stands for any version."""
    tags = entry.last_materialization.asset_materialization.tags or {}
    provenance = dg.DataProvenance.from_tags(tags)
    if provenance is None or provenance.code_version != code_version(asset):
        return False
    return all(
        provenance.has_input_asset(key)
        and version in (None, provenance.input_data_versions[key].value)
        for key, version in made_from.items()
    )


def _shows_as_failed(instance: dg.DagsterInstance, entry: Any) -> bool:
    """Whether the last run that was to make an asset failed before it did."""
    if entry.last_run_id in (None, entry.last_materialization.run_id):
        return False
    run = instance.get_run_by_id(entry.last_run_id)
    return run is not None and run.status == dg.DagsterRunStatus.FAILURE
