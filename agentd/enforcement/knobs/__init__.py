"""Writing to cgroup files."""
