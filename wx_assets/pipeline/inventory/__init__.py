"""The first steps of a build: hashing the source files, and listing what each holds.

`fingerprints.py` hashes the files, `descriptions.py` reads their headers, and `inventory.py` turns
those into `SourceSlice`s, through which all later steps read values.
"""
