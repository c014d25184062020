"""Streams, the cache, push and pull, against SeaweedFS and a web server that answer 30 ms late.

    python -m benchmarks.remote

It needs `weed` on the PATH, and about 25 GB of disk. Clients and servers share this machine's
cores. A pass reads windows that share no frame, so each byte that is delivered is also fetched.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np
import zarr

from benchmarks import plain_http, workloads
from benchmarks.distant import distant
from benchmarks.stream import KEEP_PAGES
from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.storage.location import locate
from wx_catalog.transfer.copying import CopyOptions, pull, push
from wx_catalog.upkeep.tags import set_tag
from wx_training import Stream, open_dataset

PARTS = ("copy", "stream", "peers", "cache")
_PEER_BYTES = 256 << 20  # Of their own Zarr. They keep nothing, so its length does not matter.
_PEERS = {
    "Grain over TensorStore": ("grain", 32),
    "Grain over TensorStore, limit raised to 128 requests": ("grain", 128),
    "xarray with Dask": ("xarray", 32),
}
_LONGEST_RANGE = 8 << 20
_COPY_THREADS = 16


def prepare(root, workload, share):
    """Build all but the last 1% as the tag `before`, then the whole, and the peers' Zarr."""
    steps = int(workload.shape[0] * share) // 4 * 4
    folder = root / f"{workload.name}-{steps}"
    if (folder / "stats.npz").exists():
        return folder
    workloads.write_source(folder, (steps, *workload.shape[1:]))
    last = str(workloads.times(steps)[-1 - max(steps // 100, 1)])
    for period in ({"period": [None, last]}, {}):
        dataset = {"source": "fields.h5", "splits": {"train": [None, None]}, **period}
        (folder / "wx.yaml").write_text(json.dumps({"datasets": {"d": dataset}}))
        project = LoadedProject.load(folder / "wx.yaml")
        build_dataset(BuildRequest(project, "d"))
        if period:
            set_tag(project.folder("d"), "before", None, move=True)
    ds = open_dataset(folder / "catalog", "d")
    values = ds.to_xarray()
    values = values[: _PEER_BYTES // values[0].nbytes].values
    group = zarr.create_group(folder / "plain.zarr", overwrite=True)
    options = {"compressors": None, "dimension_names": ("time", "channel", "lat", "lon")}
    group.create_array("fields", data=values, chunks=(1, *values.shape[1:]), **options)
    zarr.consolidate_metadata(folder / "plain.zarr")
    (folder / "fields.h5").unlink()
    np.savez(folder / "stats.npz", mean=ds.stats["mean"], std=ds.stats["std"])
    return folder


def timed(action):
    os.sync()
    started = time.perf_counter()
    result = action()
    return result, time.perf_counter() - started


def pass_rate(stream):
    """Bytes a second of one pass over a stream, from its start."""
    started, total = time.perf_counter(), 0
    for batch in stream.epoch():
        total += batch.inputs.block_until_ready().nbytes + batch.targets.block_until_ready().nbytes
    return total / (time.perf_counter() - started)


class Trial:
    """One workload on one server. `bucket` is SeaweedFS's client, or None on the web."""

    def __init__(self, workload, folder, server, bucket, scratch):
        self.workload, self.folder, self.server, self.bucket = workload, folder, server, bucket
        self.scratch = scratch
        self.local = open_dataset(folder / "catalog", "d")
        self.home = f"public/{folder.name}" if bucket else folder.name
        self.catalog = f"s3://{self.home}/catalog" if bucket else self.on_web("catalog")
        self.label = f"{workload.name} | {'SeaweedFS' if bucket else 'web'}"

    def on_web(self, path):
        return f"{self.server.address}/{self.home}/{path}"

    def row(self, what, figure, beside=""):
        print(f"| {self.label} | {what} | {figure} | {beside} |", flush=True)

    def compare(self, what, rate, other, other_rate):
        beside = f"{rate / other_rate:.0%} of {other} ({other_rate / 1e6:,.0f} MB/s)"
        self.row(what, f"{rate / 1e6:,.0f} MB/s", beside)

    def stream_of(self, ds, **options):
        return Stream(ds, batch_size=self.workload.batch_size, start_hours=[0, 12], **options)

    def shards(self):
        """Each shard's signed address, and its size."""
        store = artifacts_of(open_dataset(self.catalog, "d")).store
        files = map(store.frame_reader.shard_file, range(store.artifact.details["shards"]))
        return [(file.url.plain_request().address, file.size) for file in files]

    def signed_put(self, path):
        return self.bucket.url(f"{self.home}/{path}", client_method="put_object")

    def push(self, version=None):
        source = DatasetFolder.at(self.folder / "catalog", "d")
        return push(source, locate(self.catalog), CopyOptions(version))["bytes_sent"]

    def time_push(self):
        files = sorted(self.local.store_path.glob("fields/c.*"))
        jobs = [(self.signed_put(f"put/{file.name}"), file) for file in files]
        plain, _ = timed(lambda: plain_http.rate(plain_http.put, jobs, _COPY_THREADS))
        sent, seconds = timed(lambda: self.push("before"))
        self.compare("push", sent / seconds, "parallel PUTs", plain)
        added = self.push()
        self.row("push after a 1% append", f"{added / sent:.1%} of the bytes")
        self.row("push after none", f"{self.push()} bytes")

    def time_pull(self):
        self.scratch.mkdir()
        jobs = [(*shard, self.scratch / str(number)) for number, shard in enumerate(self.shards())]
        plain, _ = timed(lambda: plain_http.rate(plain_http.download, jobs, _COPY_THREADS))
        shutil.rmtree(self.scratch)
        folder = DatasetFolder.at(self.scratch, "d")
        (result, _), seconds = timed(lambda: pull(locate(self.catalog), folder, CopyOptions()))
        shutil.rmtree(self.scratch)
        self.compare("pull", result["bytes_fetched"] / seconds, "parallel GETs to disk", plain)

    def time_stream(self):
        """The plain GETs fetch the same windows in a random order, with their best thread count."""
        layout = artifacts_of(self.local).store.layout
        window = 2 * layout.chunks_per_step * layout.chunk_pitch
        jobs = []
        for address, size in self.shards():
            end = size - layout.index_bytes
            step = min(window, _LONGEST_RANGE)
            jobs += [(address, start, min(step, end - start)) for start in range(0, end, step)]
        jobs = [jobs[at] for at in np.random.default_rng(0).permutation(len(jobs))]
        trials = {
            threads: plain_http.rate(plain_http.get, jobs[: len(jobs) // 4], threads)
            for threads in ((16, 64) if step == _LONGEST_RANGE else (64, 128))
        }
        plain = plain_http.rate(plain_http.get, jobs, max(trials, key=trials.get))
        with self.stream_of(self.local) as stream:
            next(stream)  # Compiles.
        plain = max(plain, *trials.values())
        # A pass over large windows is short, so much of the first goes into touching new memory.
        # In order of time, a later pass finds none of its frames still held from the one before.
        is_short = step == _LONGEST_RANGE
        options = {"shuffle": False} if is_short else {"passes": 1}
        with self.stream_of(open_dataset(self.catalog, "d"), **options) as stream:
            self.streamed = pass_rate(stream)
            self.compare("stream, from its start", self.streamed, "parallel GETs", plain)
            if is_short:
                self.streamed = pass_rate(stream)
                self.compare("stream, second pass", self.streamed, "parallel GETs", plain)

    def time_peers(self, python):
        zarr_folder = self.folder / "plain.zarr"
        if self.bucket:
            files = [path for path in zarr_folder.rglob("*") if path.is_file()]
            jobs = [(self.signed_put(path.relative_to(self.folder)), path) for path in files]
            plain_http.rate(plain_http.put, jobs, 64)
        shape = zarr.open_array(zarr_folder / "fields").shape
        for title, (name, requests) in _PEERS.items():
            arguments = [name, self.on_web("plain.zarr"), requests, 4, str(self.folder), shape]
            arguments = json.dumps([*arguments, self.workload.batch_size])
            command = [python, "-m", "benchmarks.peers.over_http", arguments]
            rate = float(subprocess.check_output(command, env=os.environ | KEEP_PAGES))
            self.row(title, f"{rate / 1e6:,.0f} MB/s", f"wx is {self.streamed / rate:.1f}x")

    def time_cache(self):
        def cached():
            return open_dataset(self.catalog, "d", self.local.version, cache=self.scratch)

        with self.stream_of(cached(), passes=1) as stream:
            self.row("first pass with a cache", f"{pass_rate(stream) / 1e6:,.0f} MB/s")
        os.sync()
        requests = self.server.requests()
        with self.stream_of(cached()) as second, self.stream_of(self.local) as local:
            rates = [(pass_rate(second), pass_rate(local)) for _ in range(5)]
        self.compare("second pass", rates[0][0], "a local stream's first", rates[0][1])
        cached_rate, local_rate = map(median, zip(*rates[1:], strict=True))
        self.compare("later passes", cached_rate, "a local stream's", local_rate)
        self.row("requests of all those, and of opening", self.server.requests() - requests)
        shutil.rmtree(self.scratch)


def start_seaweed(stack, folder):
    """Return the proxy before SeaweedFS, and a client that signs addresses for it."""
    import s3fs

    sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
    import remotes

    remotes.isolate_cloud_clients()
    folder.mkdir()
    port, _ = stack.enter_context(remotes.s3_server(folder, volume_megabytes=1024))
    server = stack.enter_context(distant("proxy", port))
    os.environ["AWS_ENDPOINT_URL"] = server.address
    os.environ["AWS_ACCESS_KEY_ID"] = remotes.KEY
    os.environ["AWS_SECRET_ACCESS_KEY"] = remotes.SECRET
    return server, s3fs.S3FileSystem(config_kwargs={"signature_version": "s3v4"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(".bench/remote"))
    parser.add_argument("--workloads", nargs="*", default=["small", "large"])
    parser.add_argument("--servers", nargs="*", default=["web", "s3"], choices=["web", "s3"])
    parser.add_argument("--parts", nargs="*", default=PARTS, choices=PARTS)
    parser.add_argument("--share", type=float, default=0.5, help="Of each workload's length.")
    parser.add_argument("--peer-python", default=sys.executable, help="One with Grain and Dask.")
    options = parser.parse_args()
    root = options.root.absolute()
    chosen = [workloads.WORKLOADS[name] for name in options.workloads]
    folders = [prepare(root, workload, options.share) for workload in chosen]
    print("| Workload | Server | | | |\n|---|---|---|---|---|")
    for kind in options.servers:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=root)))
            if kind == "s3":
                server, bucket = start_seaweed(stack, scratch / "weed")
            else:
                server, bucket = stack.enter_context(distant("web", root)), None
            for workload, folder in zip(chosen, folders, strict=True):
                run(Trial(workload, folder, server, bucket, scratch / "copy"), options)


def run(trial, options):
    if trial.bucket and "copy" in options.parts:
        trial.time_push()
    elif trial.bucket:
        trial.push()
    if "copy" in options.parts:
        trial.time_pull()
    if {"stream", "peers"} & set(options.parts):
        trial.time_stream()
    if "peers" in options.parts:
        trial.time_peers(options.peer_python)
    if "cache" in options.parts:
        trial.time_cache()


if __name__ == "__main__":
    main()
