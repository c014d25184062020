"""Scores of a trained run, its report, and forecasts."""
