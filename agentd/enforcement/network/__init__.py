"""Gives revocable containers the part of a link's egress that guaranteed traffic leaves."""
