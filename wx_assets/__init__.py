"""Builds wx datasets from weather files, as Dagster assets."""
