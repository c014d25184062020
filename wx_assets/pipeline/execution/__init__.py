"""What every stage runs with: its context, its workers and the form of its result."""
