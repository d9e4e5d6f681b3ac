"""The plain, serialisable data that every other package speaks in."""
