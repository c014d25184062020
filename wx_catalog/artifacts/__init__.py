"""The artifacts of a dataset, each an immutable folder, and `open_dataset`."""
