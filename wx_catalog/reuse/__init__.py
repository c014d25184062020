"""What lets a build redo only what changed: its cache, the pool of shards, and claims."""
