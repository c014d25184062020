"""Reading a store's frames from a bucket or a web server.

`shard_files` fetches and checks the bytes. `reader` delivers frames, which `read_ahead` asks for
early. `cached_reader` keeps whole shards on a local disk instead, in the space that `disk_cache`
grants.
"""
