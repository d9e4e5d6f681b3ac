"""What the controller and the probe say to each other. Both import it, so it needs no torch."""
