"""Makes revocable containers as the controller wants them, and puts them back."""
