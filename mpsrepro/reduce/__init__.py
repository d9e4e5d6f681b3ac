"""From a whole program to the few lines that fail in the same way. See docs/reduce.md."""
