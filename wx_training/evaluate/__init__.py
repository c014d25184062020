"""Using trained runs, and anyone's forecasts: scores, reports, comparisons and forecast files.

Start at evaluation.py. A new score goes in score_definitions.py.
"""
