"""The tick, the offer, pausing and status."""
