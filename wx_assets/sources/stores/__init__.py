"""Formats that are many objects. Each is found as blocks of steps, which count as files."""
