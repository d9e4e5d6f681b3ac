"""Repros from bug reports: posts are cut into blocks, read as fragments, and linked into scripts."""
