"""Timing a stream, and the limits of the machine that it runs on."""
