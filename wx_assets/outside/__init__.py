"""Reading files from outside a dataset as if they were its sources: forecasts, and analyses.

They come out as arrays on the dataset's grid and in its units. Nothing is written to the catalog.
"""
