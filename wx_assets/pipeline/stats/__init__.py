"""The stage `normalization_stats`: statistics of the training split, and each channel's scaling.

Start at `normalization_stats.py`. `gathering.py` does most of its work while the store is written.
"""
