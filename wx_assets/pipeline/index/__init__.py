"""The stage `event_index`: which split each frame is in, and named events such as storms.

Start at `event_index.py`.
"""
