"""Trial -> Outcome."""
