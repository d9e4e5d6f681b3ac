"""Samples of op calls, and the cases that a sweep makes of them."""
