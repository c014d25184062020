"""The stage that makes `zarr_store`, from source files to shards. Start at `zarr_store.py`."""
