"""The former home of the config helpers."""

from redraft.compat._internal._config import ensure_config, patch_configurable
from redraft.config import get_config, get_store

__all__ = ["ensure_config", "get_config", "get_store", "patch_configurable"]
