"""Runs estimators over recorded traces and scores them. The daemon never imports this."""
