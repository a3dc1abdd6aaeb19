"""Settings: the `config`, `context` and `headers` of an assistant, a thread or a run.

Clients put the same values under `config.configurable` or under `context`, and graphs read them from either.
Each is stored where it was given, and the other gets a copy for the call, which no checkpoint stores.
"""

from __future__ import annotations

from typing import Any

from redraft.compat.contexts import context_for, names_in
from redraft.constants import CONF, CONFIG_KEY_UNSTORED
from redraft.pregel import Pregel, configs
from redraft.server.credentials import Settings
from redraft.server.identity import Identity
from redraft.server.refusals import Refusal

Json = dict[str, Any]
COORDINATES = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
HEADERS = ("headers", "secret_headers")
_SERVERS_KEYS = (*COORDINATES, "run_id", "assistant_id", "graph_id")


def callers_own(configurable: Settings) -> Json:
    """Leave out the keys that say who calls, where a run is, or which saver it uses."""
    return {
        key: value
        for key, value in configurable.items()
        if key not in _SERVERS_KEYS and not key.startswith(("__", "langgraph_auth_"))
    }


def combined(*layers: Settings) -> Json:
    """Return the settings of several layers. A later one wins, under whichever name."""
    config, context = configs.merge(), Json()
    for layer in layers:
        own = configs.merge(layer.get("config"))
        given = layer.get("context") or {}
        context = {name: value for name, value in context.items() if name not in own[CONF]} | given
        config[CONF] = {name: value for name, value in config[CONF].items() if name not in given}
        config = configs.merge(config, own)
    config[CONF] = callers_own(config[CONF])
    headers = {kind: {k: v for layer in layers for k, v in layer.get(kind, {}).items()} for kind in HEADERS}
    return {"config": config, "context": context or None, **{k: v for k, v in headers.items() if v}}


def config_for(who: Identity | None, settings: Settings, ids: Json) -> Json:
    """Return the config of a call: the settings, the ids that say where it is, and an `Auth` handler's user.

    Headers win over the body, since a gateway may have set them.
    """
    stored = settings.get("config") or {}
    headers = {name: value for kind in HEADERS for name, value in settings.get(kind, {}).items()}
    copied = callers_own({**(settings.get("context") or {}), **headers})
    configurable = {**stored.get(CONF, {}), **copied, **ids}
    if copied:
        configurable[CONFIG_KEY_UNSTORED] = tuple(copied)
    if who is not None and who.user is not None:
        configurable["langgraph_auth_user"] = who.user
        configurable["langgraph_auth_user_id"] = who.name
        configurable["langgraph_auth_permissions"] = list(who.roles)
    return {**stored, CONF: configurable}


def given_context(settings: Settings) -> Json:
    """Return the settings' context, completed from their `configurable`."""
    return {**(settings.get("config") or {}).get(CONF, {}), **(settings.get("context") or {})}


def context_of(graph: Pregel, settings: Settings) -> Any:
    """Return the context to call a graph with, or refuse it. Of `configurable` a schema gets its own keys."""
    given, schema = given_context(settings), graph.context_schema
    if schema is not None and given:
        wanted = names_in(schema) | set(settings.get("context") or ())
        given = {name: value for name, value in given.items() if name in wanted}
    try:
        return context_for(schema, given)
    except ValueError as error:
        raise Refusal(422, str(error)) from None
