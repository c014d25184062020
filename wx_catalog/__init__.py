"""The catalog: all that wx keeps on disk, which builds write and training reads."""
