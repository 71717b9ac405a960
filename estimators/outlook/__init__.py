"""What hosts could have lent, from their traces. The daemon never imports this."""
