"""The failure that a command is about: whether a run shows it, and how many runs a claim needs."""
