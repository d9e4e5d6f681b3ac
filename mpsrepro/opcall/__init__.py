"""Op calls, written out as a script that needs only torch."""
