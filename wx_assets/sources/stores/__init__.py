"""Sources that are made of many objects: Zarr stores, and other wx datasets.

Each is cut into blocks of time steps, which a build fingerprints and reads as if they were files.
"""
