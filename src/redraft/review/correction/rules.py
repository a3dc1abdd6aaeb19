"""The reasons to run a recorded step again, whatever the state. Preview and recompute both ask here."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from redraft.engine.model.addresses import is_sent, remembers
from redraft.engine.model.plan import Node, Plan
from redraft.engine.model.records import Record
from redraft.review import settings
from redraft.review.correction import matching
from redraft.review.settings import settings_print


def why_incomplete(plan: Plan, node: Node, record: Record, mutated: Collection[str]) -> str:
    """Say what a task did that its record does not hold. It then runs again even if it was corrected."""
    if is_touched(plan, node, record, mutated):
        return f"may read {listed(mutated)}, which a node changed in place"
    return "writes a field that is not stored" if record.untracked else ""


def why_outdated(plan: Plan, node: Node, record: Record, context_print: bytes | None) -> str:
    """Say why a record cannot stand for a new run of its node. No `context_print` means an unchanged one."""
    return why_changed(node, record, context_print) or why_unknowable(plan, node, record)


def why_changed(node: Node, record: Record, context_print: bytes | None) -> str:
    """Say how a node differs from the one that made a record."""
    if node.rerun == "always":
        return "always runs again"
    calls_graphs = bool(record.children)
    if not record.fingerprint.startswith(node.code_print(calls_graphs=calls_graphs)):
        return "its code or version has changed"
    if _has_settings(record) and not record.fingerprint.endswith(
        settings_print(node, calls_graphs=calls_graphs)
    ):
        return "a prompt, a model or another of its settings has changed"
    if context_print is not None and context_print_of(record, node) != context_print:
        return "the context has changed"
    return ""


def context_print_of(record: Record, node: Node) -> bytes:
    """Return the digest of the context that a task of this node had."""
    rest = record.fingerprint[len(node.code_print(calls_graphs=bool(record.children))) :]
    return rest[: -settings.SIZE] if _has_settings(record) else rest


def _has_settings(record: Record) -> bool:
    return len(record.fingerprint) % 2 == 1


def why_unknowable(plan: Plan, node: Node, record: Record) -> str:
    """Say which of a task's reads was never stored, and so cannot be compared."""
    fields = plan.fields
    for name in matching.fields_read(plan, node, record) if fields.untracked or fields.managed else ():
        if name in fields.managed or name in fields.untracked:
            return f"reads {name}, which is not stored"
    return ""


def must_run(plan: Plan, node: Node, record: Record, mutated: Collection[str]) -> bool:
    """Say whether not even a corrected record can stand for a task, as when a subgraph must remember it."""
    return any(map(remembers, record.children)) or bool(why_incomplete(plan, node, record, mutated))


def must_enter(node: Node, record: Record) -> bool:
    """Say whether the graphs that a task called are gone through step by step, not reused whole."""
    return bool(record.children) and (
        record.must_enter or (matching.is_entered(node) and all(record.children))
    )


def is_touched(plan: Plan, node: Node, record: Record, mutated: Collection[str]) -> bool:
    """Say whether a task may be the one that changed a field in place, or may have seen that."""
    if not mutated:
        return False
    if is_sent(record.key) or not set(mutated).isdisjoint(matching.fields_read(plan, node, record)):
        return True
    # Whether it assigned such a field or forwarded it cannot be told from the stale value.
    reads = matching.reads_of(node)
    return reads.forwards and (reads.assigned is None or not reads.assigned.isdisjoint(mutated))


def listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
