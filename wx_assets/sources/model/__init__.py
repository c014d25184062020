"""What all formats share: the `Source` protocol, files, limits, and the grid's orientation."""
