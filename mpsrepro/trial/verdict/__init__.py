"""Turn what a trial's processes left into one outcome. Nothing here starts a process."""
