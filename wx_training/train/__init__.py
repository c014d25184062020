"""The reference forecast model and its training loop. Start at run.py.

Only the module of `TrainingMonitor` can be imported without JAX.
"""
