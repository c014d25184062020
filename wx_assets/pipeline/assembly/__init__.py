"""Deciding which source field goes to each time and channel of the store."""
