"""Files on a local disk or in an object store: reading, atomic writes and locks."""
