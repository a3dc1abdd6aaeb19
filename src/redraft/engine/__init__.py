"""The logic of a run. Nothing here waits or does I/O: it yields effects, which a driver serves."""
