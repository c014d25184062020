"""A real `wx ui`, and questions to it through GraphQL."""

import json
import os
import signal
import urllib.request
from contextlib import contextmanager

from archives import WX
from processes import free_port, group_has_ended, started, wait_until

QUICK = {"poll_seconds": 4, "settle_seconds": 4}  # The tick after a change builds it.
_NO_TELEMETRY = "telemetry: {enabled: false}\nnux: {enabled: false}\n"
_QUICK_QUEUE = "run_queue: {dequeue_interval_seconds: 1}\n"
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_PLACE = 'repositoryLocationName: "wx", repositoryName: "__repository__"'
_ASSETS = """{ assetNodes { assetKey { path } staleStatus
                            assetMaterializations(limit: 1) { tags { key value } } } }"""
_RUNS = "{ runsOrError { ... on Runs { results { id jobName status tags { key value } } } } }"
_ENDED = ("SUCCESS", "FAILURE", "CANCELED")


class Server:
    def __init__(self, port, process=None):
        self.port, self.process, self.address = port, process, f"http://127.0.0.1:{port}"

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(
            f"{self.address}/graphql", body, {"Content-Type": "application/json"}
        )
        try:
            with _OPENER.open(request, timeout=60) as reply:
                return json.load(reply)["data"]
        except OSError:
            return None

    def get(self, path):
        return _OPENER.open(self.address + path, timeout=60)

    def wait_until(self, condition, seconds=180):
        """For a condition that asks the server: each answer costs it a share of a second."""
        return wait_until(condition, seconds, pause=0.7)

    def assets(self):
        nodes = self.wait_until(lambda: (self.ask(_ASSETS) or {}).get("assetNodes"))
        return {node["assetKey"]["path"][-1]: node for node in nodes}

    def versions(self):
        return {
            name: tag["value"]
            for name, node in self.assets().items()
            for event in node["assetMaterializations"]
            for tag in event["tags"]
            if tag["key"] == "dagster/data_version"
        }

    def unsynced(self):
        return {name for name, node in self.assets().items() if node["staleStatus"] == "STALE"}

    def runs(self):
        """Newest first."""
        return self.ask(_RUNS)["runsOrError"]["results"]

    def is_idle(self):
        return all(run["status"] in _ENDED for run in self.runs())

    def status_of(self, run):
        """The line that the Runs list shows beside a run."""
        (tags,) = (each["tags"] for each in self.runs() if each["id"] == run)
        return next(tag["value"] for tag in tags if tag["key"] == "wx/status")

    def number_of(self, asset, label):
        """A whole number on an asset's page."""
        query = f"""{{ assetNodeOrError(assetKey: {{path: ["era5", "{asset}"]}}) {{
            ... on AssetNode {{ assetMaterializations(limit: 1) {{
                metadataEntries {{ label ... on IntMetadataEntry {{ intValue }} }} }} }} }} }}"""
        (event,) = self.ask(query)["assetNodeOrError"]["assetMaterializations"]
        return next(each["intValue"] for each in event["metadataEntries"] if each["label"] == label)

    def stacks_of(self, run):
        """The lines of all stack traces in a run's log."""
        query = f"""{{ logsForRun(runId: "{run}") {{ ... on EventConnection {{
            events {{ ... on ErrorEvent {{ error {{ stack causes {{ stack }} }} }} }} }} }} }}"""
        events = self.ask(query)["logsForRun"]["events"]
        errors = [event["error"] for event in events if event.get("error")]
        return [line for top in errors for each in (top, *top["causes"]) for line in each["stack"]]

    def reload(self):
        location = 'repositoryLocationName: "wx"'
        self.ask(f"mutation {{ reloadRepositoryLocation({location}) {{ __typename }} }}")

    def launch(self, job, config=None, asset=None):
        chosen = f', assetSelection: [{{path: ["era5", "{asset}"]}}]' if asset else ""
        query = f"""mutation($config: RunConfigData) {{ launchRun(executionParams: {{
            selector: {{{_PLACE}, jobName: "{job}"{chosen}}}, runConfigData: $config
        }}) {{ __typename ... on LaunchRunSuccess {{ run {{ id }} }} }} }}"""
        return self.ask(query, config=config or {})["launchRun"]["run"]["id"]

    def ended(self, run):
        def status():
            found = next(each["status"] for each in self.runs() if each["id"] == run)
            return found in _ENDED and found

        return self.wait_until(status)

    def terminate(self, run):
        self.ask(f'mutation {{ terminateRun(runId: "{run}") {{ __typename }} }}')

    def skip_reason(self, sensor):
        query = f"""{{ sensorOrError(sensorSelector: {{{_PLACE}, sensorName: "{sensor}"}}) {{
            ... on Sensor {{ sensorState {{ ticks(limit: 3) {{ skipReason }} }} }} }} }}"""
        ticks = self.ask(query)["sensorOrError"]["sensorState"]["ticks"]
        return next((tick["skipReason"] for tick in ticks if tick["skipReason"]), "")

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)
        assert self.process.wait(120) == 0
        wait_until(lambda: group_has_ended(self.process))


@contextmanager
def serving(site):
    """Dagster's queue starts a run within 5 s by default. Here it does so at once."""
    settings = site.catalog / "dagster" / "dagster.yaml"
    settings.parent.mkdir(parents=True, exist_ok=True)
    written = settings.read_text() if settings.exists() else _NO_TELEMETRY
    settings.write_text(written.removesuffix(_QUICK_QUEUE) + _QUICK_QUEUE)
    with started([*WX, "ui", "--port", port := free_port()], cwd=site.root) as process:
        server = Server(port, process)
        server.assets()
        yield server
