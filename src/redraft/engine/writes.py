"""Reading what a node or a router returned."""

from __future__ import annotations

import warnings
from collections.abc import Container, Iterable, Sequence
from typing import Any

from redraft._hints import nearest
from redraft.constants import END, ROOT
from redraft.engine.authorship import caller, is_installed, is_users_key
from redraft.engine.model.fields import Writes
from redraft.engine.model.plan import Node, Plan, Router
from redraft.errors import ErrorCode, InvalidUpdateError, ParentCommand, create_error_message
from redraft.types import Command, Send

Targets = list[str | Send]


def read_result(
    plan: Plan, result: Any, who: str | None, keys: Container[str], node: Node | None = None
) -> tuple[Writes, Targets]:
    """Split a result into its writes to `keys` and its `goto` targets.

    `who` names the author in a warning about keys that are no fields. None means that those are expected.
    The author is `node`, or else the code that called the graph.
    """
    known = plan.fields.keys
    if type(result) is dict and not plan.fields.root and all(key in known and key in keys for key in result):
        return [*result.items()], []
    parts = [result]
    if isinstance(result, (list, tuple)) and any(isinstance(item, Command) for item in result):
        parts = list(result)
    writes: Writes = []
    goto: Targets = []
    for part in parts:
        if isinstance(part, Command):
            if part.graph == Command.PARENT:
                raise ParentCommand(part)
            goto += targets_of(part)
            if part.update is not None:
                writes += _pairs(plan, part.update, in_command=True)
        elif isinstance(part, Send) and not plan.fields.root:
            goto.append(part)
        elif part is not None:
            writes += _pairs(plan, part, in_command=False)
    kept = [write for write in writes if write[0] in keys]
    if who is not None and len(kept) < len(writes):
        warn_of_unknown(plan, (name for name, _ in writes), who, node)
    return kept, goto


def targets_of(command: Command[Any]) -> Targets:
    goto = command.goto
    targets = [goto] if isinstance(goto, (str, Send)) else list(goto or ())
    for target in targets:
        if not isinstance(target, str | Send):
            raise TypeError(f"Command.goto takes node names and Sends, but got {target!r}")
    return targets


def _pairs(plan: Plan, update: Any, *, in_command: bool) -> Iterable[tuple[str, Any]]:
    are_pairs = in_command and isinstance(update, list | tuple) and all(map(_is_pair, update))
    if are_pairs and (not plan.fields.root or all(name == ROOT for name, _ in update)):
        return [write for pair in update for write in plan.fields.aliases.by_name(dict([pair])).items()]
    if plan.fields.root:
        return [(ROOT, update)]
    if isinstance(update, dict):
        return plan.fields.aliases.by_name(update).items()
    kind = type(update)
    if declared := getattr(kind, "__pydantic_fields__", None):
        # A None that is only there as the default does not overwrite what the state holds.
        given = getattr(update, "model_fields_set", declared)
        pairs = ((name, getattr(update, name)) for name in declared)
        return [(n, v) for n, v in pairs if v is not None or n in given or declared[n].default is not None]
    names = [name for base in reversed(kind.__mro__) for name in getattr(base, "__annotations__", ())]
    if names:
        return [(name, getattr(update, name)) for name in dict.fromkeys(names) if hasattr(update, name)]
    message = f"Expected dict, got {update!r}. Return a dict of the fields to change, a Command or None."
    code = ErrorCode.INVALID_GRAPH_NODE_RETURN_VALUE
    raise InvalidUpdateError(create_error_message(message=message, error_code=code))


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def warn_of_unknown(plan: Plan, names: Iterable[str], who: str, node: Node | None = None) -> None:
    """Warn once of each key that is no field, unless an installed library set it: a user cannot fix that."""
    fields = plan.fields
    for name in names:
        expected = name in fields.by_name or name in fields.managed or str(name).startswith("__")
        if expected or name in plan.warned:
            continue
        level, filename = caller()
        if is_users_key(node, name) if node is not None else not is_installed(filename):
            plan.warned.add(name)
            message = (
                f"{who} sets {name!r}, which is not a field and is ignored. {nearest(name, fields.names)}"
            )
            warnings.warn(message, stacklevel=level)


def read_route(router: Router, result: Any) -> Targets:
    if type(result) is str and router.ends is not None and result in router.ends:
        return [str.__str__(router.ends[result])]
    choices: Sequence[Any] = result if isinstance(result, list | tuple) else (result,)
    targets: Targets = []
    for choice in choices:
        if isinstance(choice, Send):
            if choice.node == END:
                raise InvalidUpdateError(f"The router {router.name!r} cannot address a Send to END")
        elif router.ends is not None:
            try:
                choice = router.ends[choice]
            except KeyError as error:
                error.add_note(f"The router {router.name!r} must return one of {list(router.ends)}")
                raise
        elif not isinstance(choice, str) or choice == "__start__":
            raise ValueError(
                f"The router {router.name!r} returned {choice!r}, which is not a valid destination"
            )
        targets.append(choice if type(choice) is str or isinstance(choice, Send) else str.__str__(choice))
    return targets
