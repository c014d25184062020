"""Taking frames from a store's shards to normalized values in one pass.

Start at `reader`. It runs `kernel`, which is compiled, on top of `fetch` and `native`.
"""
