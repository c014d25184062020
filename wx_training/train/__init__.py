"""The reference model and its training loop. Only `settings` imports without JAX."""
