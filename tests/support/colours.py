"""What Dagster's UI shows of each asset, from the GraphQL fields that its pages ask for."""

from contextlib import contextmanager

from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster_graphql.test.utils import execute_dagster_graphql

_ASSETS = """{ assetNodes { assetKey { path } isMaterializable staleStatus
                            assetMaterializations(limit: 1) { runId timestamp } } }"""
_LATEST_RUNS = """query($keys: [AssetKeyInput!]!) {
    assetsLatestInfo(assetKeys: $keys) { assetKey { path } latestRun { id status endTime } } }"""


def colours(ask, dataset="era5"):
    """By asset: FRESH, STALE or MISSING. And the assets that are red."""
    nodes = {
        node["assetKey"]["path"][1]: node
        for node in ask(_ASSETS)["assetNodes"]
        if node["assetKey"]["path"][0] == dataset and node["isMaterializable"]
    }
    red = set()
    keys = [node["assetKey"] for node in nodes.values()]
    for info in ask(_LATEST_RUNS, keys=keys)["assetsLatestInfo"]:
        name, run = info["assetKey"]["path"][1], info["latestRun"]
        if run and run["status"] == "FAILURE":
            is_made = (
                event["runId"] == run["id"] or float(event["timestamp"]) > 1000 * run["endTime"]
                for event in nodes[name]["assetMaterializations"]
            )
            red |= set() if any(is_made) else {name}
    return {name: node["staleStatus"] for name, node in nodes.items()}, red


@contextmanager
def graphql(instance):
    """Dagster's GraphQL API over the definitions that WX_CONFIG names, in this process."""
    target = LoadableTargetOrigin(module_name="wx_assets.definitions", attribute="defs")
    origin = InProcessCodeLocationOrigin(target, location_name="wx")
    with WorkspaceProcessContext(instance, InProcessWorkspaceLoadTarget([origin])) as workspace:

        def ask(query, **variables):
            context = workspace.create_request_context()
            return execute_dagster_graphql(context, query, variables).data

        yield ask
