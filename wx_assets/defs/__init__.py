"""wx in Dagster: thin assets, jobs and sensors over the pipeline and the trainer.

Start at `project.py`. Loading these definitions imports no JAX: the trainer has its own process.
"""
