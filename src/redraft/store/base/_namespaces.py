"""Which namespaces are allowed."""

from __future__ import annotations

from collections.abc import Sequence

from redraft.store.base._values import ListNamespacesOp, Op, SearchOp


class InvalidNamespaceError(ValueError):
    """A namespace is empty or reserved, or has a label that the store cannot hold."""


def validate_op_namespace(op: Op) -> None:
    """Check an operation's labels for a store that joins them with periods, as third-party ones do."""
    check_labels(op, periods=False)


def check_labels(op: Op, *, periods: bool) -> None:
    paths: list[Sequence[str]]
    if isinstance(op, ListNamespacesOp):
        paths = [condition.path for condition in op.match_conditions or ()]
    else:
        paths = [op.namespace_prefix if isinstance(op, SearchOp) else op.namespace]
    for path in paths:
        for label in path:
            if not isinstance(label, str):
                rule = f"must be strings, but got {type(label).__name__}"
            elif not label:
                rule = "cannot be empty strings"
            elif "." in label and not periods:
                rule = "cannot contain periods in this store"
            else:
                continue
            raise InvalidNamespaceError(f"Invalid label {label!r} in {path!r}. Namespace labels {rule}.")


def check_writable(namespace: Sequence[str]) -> None:
    if not namespace:
        raise InvalidNamespaceError("Namespace cannot be empty. Give it a label, as in ('notes',).")
    if namespace[0] == "langgraph":
        raise InvalidNamespaceError(f"The first label of {namespace!r} is reserved. Choose another.")
