"""Telling the user what is no part of a result. It goes to standard error, as plain text."""

import sys


def note(message: str) -> None:
    """Tell the user something that is no part of the result."""
    print(message, file=sys.stderr, flush=True)


def warn(*warnings: str) -> None:
    """Print each warning as a note."""
    for warning in warnings:
        note(f"warning: {warning}")
