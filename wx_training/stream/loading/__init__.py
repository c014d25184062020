"""Filling batches on threads, ahead of the training loop."""
