"""Where a batch goes: to JAX's devices, or to NumPy arrays on the host."""
