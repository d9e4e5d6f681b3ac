"""Start one process of a trial, hold it to its limits, and collect what it left."""
