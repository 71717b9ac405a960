"""Kubernetes, through its API server. It needs no component but this daemon."""
