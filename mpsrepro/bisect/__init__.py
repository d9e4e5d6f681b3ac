"""Find the release, the nightly and the commit at which a repro began or ceased to fail."""
