"""What a trace's writer and its readers agree on. The writer does without NumPy."""

HOST = "(host)"
"""Not a container: its allocation is the capacity, and its use is all that is outside them."""
