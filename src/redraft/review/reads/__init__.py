"""What a node reads from its state, found by a conservative analysis of its live bytecode.

The state is followed through the code as a value. Each use of it is understood, or else reads everything.
"""

from redraft.review.reads.analysis import Reads, analyse

__all__ = ["Reads", "analyse"]
