"""`wx.yaml`: its schema, and reading it with errors that give the line."""
