"""The audit: quality checks on a store's values, such as blank, repeated or upside-down fields.

`findings.py` and `ranges.py` find the faults, and `outcome.py` decides what the `audit:` settings
make of them.
"""
