"""Text to repros: files, the catalogue, commands, bug reports and transcripts."""
