"""What checkpoints and audit records note besides values. The keys are part of the stored format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Final, NotRequired, TypedDict

from redraft._secrets import holds_credential
from redraft.constants import CONF, CONFIG_KEY_UNSTORED

RESERVED: Final = frozenset(
    (
        *("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"),
        *(f"langgraph_{name}" for name in ("step", "node", "triggers", "path", "checkpoint_ns")),
    )
)
"""Keys of a config that say where a task is, and so are not the user's metadata."""

Gaps = Sequence[Sequence[str]]
"""Spans of checkpoint ids that forks left behind. Subgraphs ignore what they stored within them."""


class Fix(TypedDict):
    """One step's or call's correction, kept until the recompute has been there."""

    values: dict[str, Any]
    goto: list[Any] | None
    checkpoint: str
    around: list[str]
    """The ids of the tasks that the step ran inside of. For a call, its own step's too."""
    result: NotRequired[Any]
    """For a call: what it returns from now on."""
    namespaces: NotRequired[list[str]]
    """Those of the step and of the tasks around it. One that was reused whole holds another run's."""
    at: NotRequired[int]
    """When the step began or the call ended. What began before cannot depend on it."""
    roles: NotRequired[list[str]]
    """Its author's, if its graph was not at hand. That graph's policy is then applied when it runs."""


class CorrectionNote(TypedDict):
    """What a corrected branch knows of the branches that it replaces."""

    layers: list[list[Any]]
    """The old branches, newest first: each one's head, then the rest of a `Layer`."""
    fixes: dict[str, Fix]
    """By step id. There are several if one correction followed another before that was recomputed."""
    step: str
    """The id of the step that was corrected last."""
    before: dict[str, str]
    """By namespace: the checkpoint of that step, or of a task around it."""
    since: str
    """Sorts before the ids of the new branch's checkpoints, and after all others."""
    allow: NotRequired[list[str]]
    """The tools that may be called again without a question."""


class Owner(TypedDict):
    """Which graph a memory belongs to, among those that one node calls."""

    name: str
    nodes: list[str]
    code: str
    tool: str
    """The tool that called it, if any."""
    rank: int
    """How many graphs that look alike its task had called before it."""


class Notes(TypedDict, total=False):
    """What changes seldom from one checkpoint to the next. Never changed in place."""

    metadata: Mapping[str, Any]
    labels: Sequence[str]
    """The keys in `metadata` that came from the config's metadata alone, and not from its `configurable`."""
    parents: Mapping[str, str]
    """By namespace: the checkpoints of the graphs around this one."""
    caller: str
    """For a subgraph that remembers: which call of which task this is."""
    owner: Owner
    breakpoints: Sequence[Sequence[str]]
    """The nodes to pause before, and those to pause after, where the call named its own."""
    reached: bool
    """The edits of this step have reached its Sends and questions. Formats 1 and 2 lack this."""
    gaps: Gaps
    recall: CorrectionNote


NO_NOTES: Final[Notes] = {}


class Details(TypedDict, total=False):
    """What it takes to do again what a person did."""

    base: str
    """The checkpoint that it was done to."""
    finished: list[str]
    """The keys of the tasks which had finished there."""
    as_node: list[str]
    goto: Sequence[Any] | None
    amends: bool
    """It changed `base` itself, as a `Command` does."""
    writes: Mapping[str, list[Any]]
    """By field: what was given to its reducer."""
    step: str
    """The id of the step that was corrected."""
    call: str
    """The id of the call that was corrected, in that step."""
    left_behind: list[str]
    """The ids of the audit records that a rejected correction had yet to apply again."""


def plain_values(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of a config that a checkpoint keeps as metadata. No credential is among them."""
    configurable = config.get(CONF) or {}
    unstored = configurable.get(CONFIG_KEY_UNSTORED, ())
    given = {key: value for key, value in configurable.items() if key not in unstored} | (
        config.get("metadata") or {}
    )
    return {
        key: value
        for key, value in given.items()
        if key not in RESERVED
        and isinstance(value, str | int | float)
        and not key.startswith("__")
        and not holds_credential(key, value)
    }
