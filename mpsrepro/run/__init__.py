"""Run repros and say how each ended; compare that with saved results; check the machine."""
