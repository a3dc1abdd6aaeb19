"""The LangGraph release whose API Redraft follows, for programs that test for a feature by version.

Redraft's own version is `redraft.__version__`.
"""

__all__ = ["__version__"]

__version__ = "1.3.6"
