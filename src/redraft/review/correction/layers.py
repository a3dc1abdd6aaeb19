"""The parts of old branches that a recompute draws on, in the outermost graph and in those inside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from redraft.engine.effects import Steps
from redraft.engine.model.notes import CorrectionNote
from redraft.engine.model.records import Checkpoint
from redraft.engine.ports import Journal
from redraft.review.branch import Archive, Branch, Entry, Event


@dataclass
class Layer:
    """The part of an old branch that a correction left."""

    branch: Branch
    start: str = ""
    """The checkpoint at which the new branch forks from it."""
    last_run: int | None = None
    done_acts: Sequence[str] = ()
    """The acts on that checkpoint which the fork includes."""
    is_stale: bool = False
    """None of it may be reused, as after a repeated side effect. What people did on it still counts."""

    def holds(self, run: int) -> bool:
        return self.last_run is None or run <= self.last_run

    def entries(self) -> list[Entry]:
        later = [entry for entry in self.branch.entries if entry.checkpoint.id >= self.start]
        return later if self.last_run is None else [entry for entry in later if self.holds(entry.run)]

    def events(self) -> list[Event]:
        return [event for event in self.branch.events if self._is_later(event)]

    def _is_later(self, event: Event) -> bool:
        if (act := event.act) is None:
            return event.input is not None and event.input.id > self.start and self.holds(event.run + 1)
        at = act.checkpoint_id
        is_after = at > self.start or (at == self.start and "amends" in act.details)
        return is_after and act.id not in self.done_acts and self.holds(event.run)


def layers_of(archive: Archive, note: CorrectionNote) -> Steps[list[Layer]]:
    """Return the old branches that a correction's note names, newest first."""
    layers = []
    for head, *limits in note["layers"]:
        if (branch := (yield from archive.branch("", head))) is not None:
            layers.append(Layer(branch, *limits))
    return layers


def left_behind(journal: Journal, head: Checkpoint) -> Steps[list[str]]:
    """Return the ids of the edits and corrections that an unfinished recompute has yet to apply again."""
    assert head.correction is not None
    archive = yield from Archive.open(journal, head.correction["fixes"])
    own = yield from archive.branch("", head.id)
    applied = (yield from _peoples_work(archive, Layer(own))) if own else set()
    waiting: set[str] = set()
    for layer in (yield from layers_of(archive, head.correction)):
        waiting |= yield from _peoples_work(archive, layer)
    sources = yield from _sources(archive)
    originals = {_lineage(id, sources)[-1] for id in applied}
    wanted = {
        step for id in waiting if _lineage(id, sources)[-1] not in originals for step in _lineage(id, sources)
    }
    by_people = (act for act in archive.acts if act.source is None)
    return sorted(act.id for act in by_people if act.details.get("step", act.id) in wanted)


def _peoples_work(archive: Archive, layer: Layer) -> Steps[set[str]]:
    """Return the ids of a layer's edits and of its corrected steps, at any depth."""
    found = {event.act.id for event in layer.events() if event.act and event.act.kind != "rejection"}
    for entry in layer.entries():
        if not entry.is_plain and entry.record.is_corrected:
            found.add(entry.id)
        for inner in (yield from archive.inside(entry, layer.branch.gaps)):
            found |= yield from _peoples_work(archive, Layer(inner))
    return found


def _sources(archive: Archive) -> Steps[dict[str, str]]:
    """Return, by the id of an edit or a step that a recompute carried over, the id of its earlier version."""
    sources = {act.id: act.source for act in archive.acts if act.source is not None}
    line = yield from archive.line("")
    notes = [checkpoint.correction for checkpoint in line.values() if checkpoint.is_correction_fork]
    for head in {next(reversed(line)), *(note["layers"][0][0] for note in notes if note)}:
        branch = yield from archive.branch("", head)
        for *_, entry in (yield from archive.walk(branch)) if branch else ():
            if not entry.is_plain and entry.record.source is not None:
                sources[entry.id] = entry.record.source
    return sources


def _lineage(id: str, sources: Mapping[str, str]) -> list[str]:
    ids = [id]
    while ids[-1] in sources:
        ids.append(sources[ids[-1]])
    return ids
