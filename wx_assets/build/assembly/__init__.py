"""Fitting the pieces of many files into one array, before any shard is made."""
