"""Putting Sublet's units and configuration on a host, and taking them away."""
