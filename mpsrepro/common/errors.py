"""Problems that are the user's to fix, named after what went wrong for them."""


class InputError(Exception):
    """Bad usage or input. The command line shows the message as one line and exits with 2."""


class BuildUnavailable(Exception):
    """A build exists but cannot be had, installed or imported here. Its trials are `skip`."""
