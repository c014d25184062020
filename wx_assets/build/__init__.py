"""Each stage of a build, as plain functions. Nothing here imports Dagster."""
