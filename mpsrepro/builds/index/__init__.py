"""Which builds the package indexes have, and fetching them."""
