"""Running stored threads, and cases exported from them, through today's code. See `docs/replay.md`.

`capture` turns a thread into a `Case`, and `files` writes and reads one. A `Replayer` runs it with the
ordinary scheduler, which it steers through the ports that a correction uses.
"""

from redraft.replay.report import Correction, Difference, Report

__all__ = ["Correction", "Difference", "Report"]
