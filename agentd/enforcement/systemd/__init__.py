"""Tells systemd of the limits on its units, so that it keeps them and does not undo them."""
