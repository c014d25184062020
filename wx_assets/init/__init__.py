"""`wx init`: looking at a source, and writing a first `wx.yaml`. Start at `inspection.py`."""
