"""The builds that are kept on this machine: adding, listing and pruning them."""
