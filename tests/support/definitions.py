"""wx's definitions in a real Dagster instance, without a server or a daemon."""

import dagster as dg

import wx_assets


def execute(site, instance, job, assets=None, **ops):
    """Run a job of `era5`, or with `job` None the one behind "Materialize" in the asset graph."""
    chosen = assets and [dg.AssetKey(["era5", name]) for name in assets]
    config = {"ops": {f"{op}_era5": {"config": value} for op, value in ops.items()}}
    config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
    definitions = wx_assets.load_definitions(site.config)
    if job is None:
        job = definitions.resolve_implicit_global_asset_job_def()
    else:
        job = definitions.resolve_job_def(f"{job}_era5")
    return job.execute_in_process(config, instance, raise_on_error=False, asset_selection=chosen)


def materialized(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {event.asset_key.path[-1]: event for event in events}


def failure_of(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.user_failure_data.description


def tick(site, instance, sensor, cursor=None):
    definitions = wx_assets.load_definitions(site.config)
    context = dg.build_sensor_context(instance, cursor, definitions=definitions)
    return definitions.resolve_sensor_def(f"{sensor}_era5").evaluate_tick(context)
