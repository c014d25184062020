"""The parts of a catalog that only builds write: cache, shard pool and claims."""
