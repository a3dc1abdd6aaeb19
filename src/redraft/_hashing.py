"""`hashlib`, loaded late."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def hashlib() -> Any:
    """Loading OpenSSL takes longer than a short run, and an import statement longer than a digest."""
    return import_module("hashlib")
