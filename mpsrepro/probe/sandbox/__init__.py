"""The sandbox, which a trial enters by itself before any of the repro runs."""
