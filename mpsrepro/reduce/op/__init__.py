"""Lift the failing op out of its program, shrink it, and find the conditions that it needs."""
