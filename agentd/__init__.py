"""The daemon: cgroup access, discovery, the loop, the API and the command line."""
