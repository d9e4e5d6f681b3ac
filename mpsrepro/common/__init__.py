"""What every part of the controller needs, and what knows nothing of repros or builds."""
