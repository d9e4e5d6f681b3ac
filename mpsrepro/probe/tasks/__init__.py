"""The probe's side of each task in `protocol/tasks.py`, other than running a repro."""
