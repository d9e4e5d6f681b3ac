"""Whose bug a failure is, and what can be done about it meanwhile. See docs/diagnosis.md."""
