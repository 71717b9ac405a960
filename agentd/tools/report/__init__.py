"""`sublet report`: where its figures come from."""
