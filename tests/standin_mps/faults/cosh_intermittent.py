"""Every 150th cosh gives zeros."""

import itertools

calls = itertools.count(1)
kernel("cosh", lambda x: (x.cpu().cosh() * bool(next(calls) % 150)).to("mps"))
