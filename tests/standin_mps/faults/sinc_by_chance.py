"""About one sinc in three gives zeros, with no pattern from one process to the next."""

import os

kernel("sinc", lambda x: (x.cpu().sinc() * (os.urandom(1)[0] > 85)).to("mps"))
