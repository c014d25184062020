"""Looking at a catalog and looking after it: log, diff, tags, verify, gc and export."""
