"""Splits and named events. Start at `make.py`."""
