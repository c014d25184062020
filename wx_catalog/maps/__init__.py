"""Maps of a field on any grid, with coastlines. Start at drawing.py."""
