"""What every command works with: the runner, the journal and progress."""
