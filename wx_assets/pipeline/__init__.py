"""The stages of a build, as plain functions without Dagster. Start at `build.py`."""
