"""Rank the commits of a range by how likely each is to be behind a failure, without building any."""
