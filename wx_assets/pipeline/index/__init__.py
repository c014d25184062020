"""The stage that makes `event_index`: splits and events. Start at `event_index.py`."""
