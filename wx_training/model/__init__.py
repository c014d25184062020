"""A trained model apart from its catalog: what it is, how it forecasts, and its file.

Start at forecast_model.py. Nothing here needs a dataset, Orbax or the code of the network.
"""
