"""Measuring each field while its shard is written, for the store's table."""
