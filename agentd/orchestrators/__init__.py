"""Cluster managers that own containers on this host, and borrow its slack."""
