"""Raise a number here when the same input would give another result.

Versions and cache keys include them, and Dagster shows them as code versions.
"""

DECODING = 1  # How a file's bytes are described and decoded.
SHARDS = 1  # The shards and the table that the same values give.
AUDIT = 1
INDEX = 1
STATS = 1

_OF_ASSET = {
    "zarr_store": (DECODING, SHARDS),
    "event_index": (AUDIT, INDEX),
    "normalization_stats": (STATS,),
}


def code_version(asset: str) -> str:
    return ".".join(map(str, _OF_ASSET.get(asset, (1,))))
