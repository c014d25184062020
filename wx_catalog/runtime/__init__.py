"""What wx asks of the process that it runs in: cores, memory, a compiler and progress bars."""
