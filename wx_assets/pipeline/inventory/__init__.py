"""The first stages of a build: hashing the source files, and listing what each holds."""
