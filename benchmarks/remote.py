"""Streams, the cache, push and pull, against SeaweedFS and a web server that answer 30 ms late.

    python -m benchmarks.remote

It needs `weed` on the PATH, and about 25 GB of disk. Clients and servers share this machine's
cores. A pass reads windows that share no frame, so each byte that is delivered is also fetched.
wx and its yardstick take turns, and each figure is the best of `--repeats`. A pass is that of a new
stream, from its first request on.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path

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
    "Grain over TensorStore, limit raised to 256 requests": ("grain", 256),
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
    with warnings.catch_warnings(action="ignore"):  # That it is not in Zarr 3's specification.
        zarr.consolidate_metadata(folder / "plain.zarr")
    (folder / "fields.h5").unlink()
    workloads.save_statistics(folder, ds)
    return folder


def copy_rate(copy):
    """Bytes a second of a function that returns how many it moved."""
    os.sync()
    started = time.perf_counter()
    return copy() / (time.perf_counter() - started)


def best_in_turns(repeats, *measures):
    """The highest rate of each function."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return np.max(rounds, axis=0)


def pass_rate(stream):
    """Bytes a second of one pass over a stream, from its start."""
    started, total = time.perf_counter(), 0
    for batch in stream.epoch():
        total += batch.inputs.block_until_ready().nbytes + batch.targets.block_until_ready().nbytes
    return total / (time.perf_counter() - started)


class Trial:
    """One workload on one server. `bucket` is SeaweedFS's client, or None on the web."""

    def __init__(self, workload, folder, server, bucket, scratch, repeats):
        self.workload, self.folder, self.server, self.bucket = workload, folder, server, bucket
        self.scratch, self.repeats = scratch, repeats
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

    def one_pass(self, ds):
        with self.stream_of(ds, passes=1) as stream:
            return pass_rate(stream)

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

        def into_empty_bucket(measure):
            if self.bucket.exists(self.home):
                self.bucket.rm(self.home, recursive=True)
            os.sync()
            return measure()

        plain = partial(plain_http.rate, plain_http.put, jobs, _COPY_THREADS)
        ours = partial(copy_rate, partial(self.push, "before"))
        measures = [partial(into_empty_bucket, each) for each in (plain, ours)]
        plain_rate, rate = best_in_turns(self.repeats, *measures)
        self.compare("push", rate, "parallel PUTs", plain_rate)
        whole = sum(file.stat().st_size for file in files)
        self.row("push after a 1% append", f"{self.push() / whole:.1%} of the shards' bytes")
        self.row("push after none", f"{self.push()} bytes")

    def time_pull(self):
        jobs = [(*shard, self.scratch / str(number)) for number, shard in enumerate(self.shards())]

        def fetch():
            folder = DatasetFolder.at(self.scratch, "d")
            return pull(locate(self.catalog), folder, CopyOptions())[0]["bytes_fetched"]

        def into_empty_folder(measure):
            self.scratch.mkdir()
            os.sync()
            rate = measure()
            shutil.rmtree(self.scratch)
            return rate

        plain = partial(plain_http.rate, plain_http.download, jobs, _COPY_THREADS)
        measures = [partial(into_empty_folder, each) for each in (plain, partial(copy_rate, fetch))]
        plain_rate, rate = best_in_turns(self.repeats, *measures)
        self.compare("pull", rate, "parallel GETs to disk", plain_rate)

    def time_stream(self):
        """The plain GETs fetch the same windows in a random order, with their best thread count."""
        layout = artifacts_of(self.local).store.layout
        step = min(2 * layout.chunks_per_step * layout.chunk_pitch, _LONGEST_RANGE)
        jobs = []
        for address, size in self.shards():
            end = size - layout.index_bytes
            jobs += [(address, start, min(step, end - start)) for start in range(0, end, step)]
        jobs = [jobs[at] for at in np.random.default_rng(0).permutation(len(jobs))]
        threads = max(
            (16, 64) if step == _LONGEST_RANGE else (128, 256),
            key=partial(plain_http.rate, plain_http.get, jobs[: len(jobs) // 4]),
        )
        with self.stream_of(self.local) as stream:
            next(stream)  # Compiles.
        plain_rate, self.streamed = best_in_turns(
            self.repeats,
            partial(plain_http.rate, plain_http.get, jobs, threads),
            lambda: self.one_pass(open_dataset(self.catalog, "d")),
        )
        self.compare("stream", self.streamed, "parallel GETs", plain_rate)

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

        self.row("first pass with a cache", f"{self.one_pass(cached()) / 1e6:,.0f} MB/s")
        os.sync()
        requests = self.server.requests()
        rate, local_rate = best_in_turns(
            self.repeats + 1, lambda: self.one_pass(cached()), lambda: self.one_pass(self.local)
        )
        self.compare("second pass, by a new stream", rate, "a local one", local_rate)
        with self.stream_of(cached()) as stream, self.stream_of(self.local) as local:
            measures = partial(pass_rate, stream), partial(pass_rate, local)
            rate, local_rate = best_in_turns(self.repeats + 2, *measures)
        self.compare("later passes of one stream", rate, "a local one", local_rate)
        self.row("requests of all those, and of opening", self.server.requests() - requests)
        shutil.rmtree(self.scratch)


def start_seaweed(stack, folder):
    """Return the proxy before SeaweedFS, and a client that signs addresses for it."""
    import s3fs

    sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
    import remotes

    remotes.isolate_cloud_clients()
    folder.mkdir()
    port, client = stack.enter_context(remotes.s3_server(folder, volume_megabytes=1024))
    client.pipe("public/first", bytes(1 << 20))  # It drops uploads while it makes its volumes.
    server = stack.enter_context(distant("proxy", port))
    os.environ["AWS_ENDPOINT_URL"] = server.address
    os.environ["AWS_ACCESS_KEY_ID"] = remotes.KEY
    os.environ["AWS_SECRET_ACCESS_KEY"] = remotes.SECRET
    return server, s3fs.S3FileSystem(
        config_kwargs={"signature_version": "s3v4"}, use_listings_cache=False
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(".bench/remote"))
    parser.add_argument("--workloads", nargs="*", default=["small", "large"])
    parser.add_argument("--servers", nargs="*", default=["web", "s3"], choices=["web", "s3"])
    parser.add_argument("--parts", nargs="*", default=PARTS, choices=PARTS)
    parser.add_argument("--share", type=float, default=0.5, help="Of each workload's length.")
    parser.add_argument("--repeats", type=int, default=2)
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
                trial = Trial(workload, folder, server, bucket, scratch / "copy", options.repeats)
                run(trial, options)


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
