"""Using a trained run: its scores, the report of them, and single forecasts.

A new score goes in score_definitions.py.
"""
