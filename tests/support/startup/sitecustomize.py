"""Runs first in each Python that a test starts, and spares it most looks for cycles.

With the agent libraries loaded, those looks take two fifths of a short process, half of that at its exit.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
