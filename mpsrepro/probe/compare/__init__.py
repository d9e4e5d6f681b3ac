"""Run one op call on its device, and judge it against the CPU. The entry point is `check.check_call`."""
