"""Mark a build good, bad or untested: by a failure, or by a measured number."""
