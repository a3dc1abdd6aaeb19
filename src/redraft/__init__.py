"""A runtime for stateful agent graphs in which a person can safely correct a run."""

__version__ = "0.1.0"
