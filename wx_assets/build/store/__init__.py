"""From source files to shards. Start at `make.py`."""
