"""The life of a trial's processes: starting, running the repro as Python would, and ending."""
