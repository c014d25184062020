"""The stage that makes `normalization_stats`. Start at `normalization_stats.py`."""
