"""Cutting down the source, for a failure in which no op can be lifted out."""
