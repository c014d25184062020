"""How a frame, which is all channels at one time, is kept in a shard and read back.

`shards` lays out the file, `encodings` says what a chunk of it holds, and `reader` reads it.
"""
