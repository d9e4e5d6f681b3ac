"""Find and check the two ends of a search, and run its first stage."""
