"""What lets a build redo only what changed: its cache, and claims."""
