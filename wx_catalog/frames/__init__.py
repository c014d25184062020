"""How a frame, which is all channels at one time, is encoded in a shard and read back."""
