"""The command line. It parses, calls and shows, and nothing else prints."""

AFTER_DASHES = "mpsrepro.after_dashes"
