"""Settings that users type: their common base, reading them from YAML, and those of a run."""
