"""Helpers for configs."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables import config as langchain
from langchain_core.runnables.config import merge_configs, patch_config

__all__ = ["ensure_config", "merge_configs", "patch_config", "patch_configurable"]

_RECURSION_LIMIT = 10007


def patch_configurable(config: RunnableConfig | None, patch: dict[str, Any]) -> RunnableConfig:
    """Return a copy of a config with more `configurable` keys."""
    config = config or {}
    return {**config, "configurable": {**config.get("configurable", {}), **patch}}


def ensure_config(*configs: RunnableConfig | None) -> RunnableConfig:
    """Lay these configs over that of the running node, and fill in every standard key."""
    merged: dict[str, Any] = {"recursion_limit": _RECURSION_LIMIT}
    for config in filter(None, (langchain.var_child_runnable_config.get(), *configs)):
        configurable = {**merged.get("configurable", {}), **config.get("configurable", {})}
        merged.update(config, configurable=configurable)
    return langchain.ensure_config(merged)  # type: ignore[arg-type]
