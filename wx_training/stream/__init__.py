"""Streaming a dataset as batches for training. Start at `stream.py`.

`sampling` says which frames each batch holds, and `devices` which blocks of it this process needs.
`loading` fills those blocks on threads, ahead of the training loop, with values from `reading` and
`derived`. `state.py` saves and restores the position.
"""
