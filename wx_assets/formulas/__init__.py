"""Converting units and deriving channels, on arrays alone. Start at derivations.py and units.py.

Loading wx.yaml imports this folder, so its libraries are imported only where they are used.
"""
