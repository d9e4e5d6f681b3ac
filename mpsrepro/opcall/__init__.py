"""An op call on the controller's side: decoded from its description, edited, and written as a script."""
