"""Deciding which source field goes to each time and channel of the store. Start at `assemble.py`.

`channels.py` chooses the channels, `series.py` joins the files of each along time, `timeline.py`
chooses the times, and `accumulations.py` finds the values that add up to each. Only `overlaps.py`
reads values, and `origins.py` records the outcome.
"""
