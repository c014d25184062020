"""Python imports this at the start of each process that a test starts, to spare it half a second.

That is what the garbage collector spends on the objects of JAX's and Dagster's modules: while they
are imported, and again as the process ends.
"""

import atexit
import gc

gc.set_threshold(20_000)
atexit.register(gc.freeze)
