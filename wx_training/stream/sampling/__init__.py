"""Which windows a stream draws, and in which order."""
