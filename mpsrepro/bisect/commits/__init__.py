"""From two builds to the commits between them: rank suspects, and build from source."""
