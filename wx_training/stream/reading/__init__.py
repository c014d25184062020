"""The compiled reader, which takes frames from shards to normalized values in one pass."""
