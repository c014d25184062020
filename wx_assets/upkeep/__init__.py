"""What can be asked of a catalog, or done to it, besides building. Each gives plain data."""
