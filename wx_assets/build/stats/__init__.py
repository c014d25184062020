"""Statistics of the training split. Start at `make.py`."""
