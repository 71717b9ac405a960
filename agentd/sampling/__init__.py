"""Kernel readings into a Snapshot, and the memory alarm."""
