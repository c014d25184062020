"""Formats that are one file."""
