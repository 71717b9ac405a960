"""`sublet top`: a feed of readings, the frame that shows them, and the terminal that holds it."""
