"""How much smaller than float32 the lossless encodings store the fields of some files.

python -m benchmarks.encodings FILE...
"""

import argparse
import tempfile
from pathlib import Path

from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_catalog.artifacts.store import ZARR


def shard_bytes(path, encoding):
    dataset = {"source": path.absolute(), "encoding": encoding, "splits": {"train": [None, None]}}
    with tempfile.TemporaryDirectory() as root:
        project = LoadedProject.from_mapping({"datasets": {"a": dataset}}, Path(root))
        store = build_dataset(BuildRequest(project, "a")).stages["zarr_store"].artifact
        return store.inventory.pooled_bytes(ZARR)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    for path in parser.parse_args().files:
        plain, compact, lz4 = (shard_bytes(path, each) for each in ("float32", "compact", "lz4"))
        print(f"{path.name}: compact {plain / compact:.1f}x, lz4 {plain / lz4:.1f}x")
