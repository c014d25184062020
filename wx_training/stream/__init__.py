"""Batches of windows: their order, reading, prefetching and placing on devices."""
