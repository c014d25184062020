"""A revision number for each part of the build's code.

Raise one when a change to that code would give another result for the same input. Versions and
cache keys include them, so old results are then made again.
"""

# What is made of files' headers, and how they are put together. Raising it has every header read
# again, and the values of those pieces alone that list `corrections`.
DESCRIBING = 3
DECODING = 1  # How bytes become values. Raising it has every source file decoded again.
SHARDS = 1  # The shards and the table that the same values give.
AUDIT = 2  # The faults that are found in a store's values.
INDEX = 1  # Splits and events.
STATS = 1  # Normalization statistics.

_REVISIONS_OF_ASSET = {
    "zarr_store": (DESCRIBING, DECODING, SHARDS),
    "event_index": (AUDIT, INDEX),
    "normalization_stats": (STATS,),
}


def code_version(asset: str) -> str:
    """The revisions behind an asset, such as "1.1", which Dagster shows as its code version."""
    revisions = _REVISIONS_OF_ASSET.get(asset, (1,))
    return ".".join(str(revision) for revision in revisions)
