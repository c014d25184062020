"""What the one pass over the values records of each field."""
