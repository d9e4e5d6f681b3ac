"""One file for each command. Each parses its options, makes one call, and shows the result."""
