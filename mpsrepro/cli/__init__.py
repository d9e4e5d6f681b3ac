"""The command line: one file a command, which parses, calls and shows. Nothing else prints."""
