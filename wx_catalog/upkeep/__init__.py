"""Looking at a catalog and looking after it: log, diff, tags, verify, gc and export.

Each of these returns the plain dicts and lists that its command prints with `--json`.
"""
