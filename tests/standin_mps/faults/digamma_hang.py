"""digamma never returns."""

import time

kernel("digamma", lambda x: time.sleep(1e6))
