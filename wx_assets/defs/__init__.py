"""Dagster: thin assets and jobs over `build` and the trainer. Nothing here imports JAX."""
