"""The settings of `wx.yaml`. `schema.py` has every key, and `project.py` loads the file."""
