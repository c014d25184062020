"""What wx can do with a project, for both the `wx` command and Python. Start at project.py."""
