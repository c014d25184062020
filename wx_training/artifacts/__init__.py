"""The on-disk contract between builds and training. Nothing here imports JAX."""
