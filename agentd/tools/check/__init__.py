"""`sublet check`: what in the configuration or the host keeps Sublet from doing its best."""
