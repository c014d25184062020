"""File formats behind one protocol. Nothing after this package knows a format."""
