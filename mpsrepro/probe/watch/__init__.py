"""The watched run: every op goes through `compare`, and what is found goes to the controller."""
