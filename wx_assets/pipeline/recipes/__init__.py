"""Recipes: how a channel is made of source fields, where it is more than a copy of one.

`steps.py` has the kinds of step. `assembly/recipe_planner.py` puts them together from the
settings, and `store/computation.py` carries them out.
"""
