"""Trials on other machines, through dask.distributed. See docs/cluster.md."""
