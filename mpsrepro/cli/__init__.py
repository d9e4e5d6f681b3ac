"""The command line. It parses, calls and shows, and nothing else prints."""
