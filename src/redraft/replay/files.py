"""Cases as files. `docs/replay.md` describes the format."""

from __future__ import annotations

import copy
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Final, TypeAlias

import msgspec

from redraft.calls.hiding import HIDDEN
from redraft.checkpoint.log.packing import LIST
from redraft.errors import ReplayError
from redraft.replay.case import Case, Change, Input, Script, Settings, Step, Task, Value, with_inner
from redraft.replay.notation import Reader, Writer, credentials_in, names_a_credential

FORMAT: Final = 1
SUFFIX: Final = ".case.json"
MAX_BYTES: Final = 256 * 1024 * 1024
Redact: TypeAlias = Callable[[str], str]

_PYTHON: Final = f"{sys.version_info.major}.{sys.version_info.minor}"
_WIDTH: Final = 110


def case_files(path: str | os.PathLike[str]) -> list[Path]:
    """Return a file, or the cases in a folder at any depth. Raise `ReplayError` if there is none."""
    path = Path(path)
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise ReplayError(f"There is no file or folder {path}")
    named = (file for file in path.rglob("*") if file.name.lower().endswith(SUFFIX))
    if not (found := sorted(file for file in named if not file.name.startswith("."))):
        raise ReplayError(f"There is no *{SUFFIX} file in {path}. `redraft export` writes them.")
    return found


# --- Writing ---


def write_case(case: Case, folder: str | os.PathLike[str], redact: Redact | None = None) -> Path:
    """Write a case into a folder, under a name made from its thread's id, and return the file."""
    body = _body(case, redact)
    text = _formatted({"format": FORMAT, "checksum": _checksum(body), **body}, "") + "\n"
    data, path = text.encode(errors="backslashreplace"), Path(folder, _file_name(case.thread, body["thread"]))
    if len(data) > MAX_BYTES:
        raise ReplayError(f"The case of thread {case.thread!r} is over the limit of {MAX_BYTES >> 20} MiB.")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        unfinished.write_bytes(data)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    return path


def _file_name(thread_id: str, shown: str) -> str:
    """Return a name that every file system takes, and that no other thread's case has."""
    name = re.sub(r"[^a-z0-9_]+", "-", shown.lower()).strip("-")[:60]
    if name != thread_id or re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", name):
        name = f"{name or 'thread'}-{sha256(thread_id.encode(errors='surrogatepass')).hexdigest()[:10]}"
    return name + SUFFIX


def _body(case: Case, redact: Redact | None) -> dict[str, Any]:
    """Return a case as JSON. Where that shows credentials, do it again with them hidden in every text."""
    hidden = set(_named_credentials(case))
    while True:
        rewrite = _rewriting(sorted(hidden, key=lambda text: (-len(text), text)), redact, case.thread)
        writer, own = Writer(rewrite), copy.deepcopy(case)
        try:
            _prepare(own, rewrite)
            body = msgspec.to_builtins(own, enc_hook=writer.write)
        except ValueError as error:
            raise ReplayError(f"Thread {case.thread!r} cannot be exported: {error}.") from None
        if writer.credentials <= hidden:
            return {"python": _PYTHON, **body, "messages": writer.messages}
        hidden |= writer.credentials


def _named_credentials(case: Case) -> Iterator[str]:
    """Yield the credentials in the environment, and in the fields of the state that are named as one."""
    yield from credentials_in([value for name, value in os.environ.items() if names_a_credential(name)])
    for _, script in case.script.walk():
        changed = (pair for move in script.moves if isinstance(move, Change) for pair in move.values.items())
        written = (pair for task in script.tasks() for pair in task.writes)
        replaced = ((fix.field, fix.original) for task in script.tasks() for fix in task.fixes)
        for name, value in (*changed, *written, *replaced):
            if names_a_credential(name):
                yield from credentials_in(msgspec.msgpack.decode(value.whole()))


def _rewriting(credentials: list[str], redact: Redact | None, thread_id: str) -> Redact:
    @cache
    def rewrite(text: str) -> str:
        for credential in credentials:
            text = text.replace(credential, HIDDEN)
        if redact is None:
            return text
        try:
            redacted = redact(text)
        except Exception as error:
            problem = f"raised {type(error).__name__}: {error}"
            raise ReplayError(
                f"Thread {thread_id!r} was not exported, since the redaction {problem}"
            ) from error
        if not isinstance(redacted, str):
            raise ReplayError(f"The redaction must return a text, but returned {type(redacted).__name__}.")
        return redacted

    return rewrite


def _prepare(case: Case, rewrite: Redact) -> None:
    """Rewrite the texts that are no values, and shorten the states."""
    case.thread = rewrite(case.thread)
    for _, script in case.script.walk():
        _shorten(script)
        signed: list[Any] = [move for move in script.moves if isinstance(move, Change)]
        signed += [fix for move in signed for fix in move.fixes]
        for task in script.tasks():
            task.error = task.error and rewrite(task.error)
            signed += _fixes_of(task)
            for call in with_inner(task.calls):
                if call.kind == "task" and call.request and _is_changed_by(rewrite, call.request):
                    call.key = ""  # It is a digest of the arguments as they were.
        for each in signed:
            each.by, each.reason = each.by and rewrite(each.by), each.reason and rewrite(each.reason)


def _fixes_of(task: Task) -> Iterator[Any]:
    yield from task.fixes
    yield from (fix for question in task.questions for fix in question.fixes)
    yield from (call.fix for call in with_inner(task.calls) if call.fix is not None)


def _is_changed_by(rewrite: Redact, value: Value) -> bool:
    writers = Writer(rewrite), Writer(str)
    shown = [(writer.write(value), writer.messages) for writer in writers]
    return shown[0] != shown[1] or bool(writers[0].credentials)


def _lists(script: Script) -> Iterator[tuple[Step, str, list[bytes]]]:
    for step in (move for move in script.moves if isinstance(move, Step)):
        for name, value in step.state.items():
            if (items := value.items) is not None:
                yield step, name, items


def _shorten(script: Script) -> None:
    """Leave out of each list in the state what it had the step before, or the file would be quadratic."""
    last: dict[str, list[bytes]] = {}
    for step, name, parts in _lists(script):
        if (old := last.get(name)) and parts[: len(old)] == old:
            step.kept[name], step.state[name] = len(old), Value((LIST, parts[len(old) :]))
        last[name] = parts


def _lengthen(script: Script) -> None:
    last: dict[str, list[bytes]] = {}
    for step, name, parts in _lists(script):
        last[name] = last.get(name, [])[: step.kept.pop(name, 0)] + parts
        step.state[name] = Value((LIST, last[name]))


def _checksum(body: dict[str, Any]) -> str:
    """It covers the data, so a formatter or a checkout with other line ends leaves it valid."""
    return sha256(json.dumps(body).encode()).hexdigest()[:32]


def _formatted(tree: Any, indent: str, taken: int = 0) -> str:
    """Return JSON in which whatever fits on its line stays there."""
    line = json.dumps(tree, ensure_ascii=False)
    if len(indent) + taken + len(line) < _WIDTH or not tree or not isinstance(tree, dict | list | tuple):
        return line
    inner = indent + "  "
    if not isinstance(tree, dict):
        return "[\n" + ",\n".join(inner + _formatted(item, inner) for item in tree) + f"\n{indent}]"
    keys = (json.dumps(key, ensure_ascii=False) + ": " for key in tree)
    lines = (
        inner + key + _formatted(item, inner, len(key)) for key, item in zip(keys, tree.values(), strict=True)
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


# --- Reading ---


def read_case(path: str | os.PathLike[str]) -> Case:
    """Load a case. That runs nothing from it, and imports nothing.

    Raises:
        ReplayError: The file is no case, was changed since its export, or has a newer format.
    """
    body = _json_in(Path(path))
    if not isinstance(body, dict) or type(body.get("format")) is not int or "checksum" not in body:
        raise ReplayError(f"{path} is not a case. `redraft export` writes them.")
    if (found := body.pop("format")) > FORMAT:
        raise ReplayError(
            f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade Redraft."
        )
    if body.pop("checksum") != _checksum(body):
        raise ReplayError(
            f"{path} was edited or damaged after its export. Restore it, or export the thread again. "
            "To change its data, use --redact."
        )
    try:
        python, reader = body.pop("python"), Reader(body.pop("messages"))
        case = msgspec.convert(body, Case, dec_hook=lambda _, tree: reader.read(tree))
    except (
        msgspec.MsgspecError,
        LookupError,
        AttributeError,
        TypeError,
        ValueError,
        RecursionError,
    ) as error:
        raise ReplayError(f"{path} is damaged: {error!r}. Export the thread again.") from None
    for _, script in case.script.walk():
        if not isinstance(
            next((move for move in script.moves if not isinstance(move, Settings)), None), Input
        ):
            raise ReplayError(f"{path} is damaged: it lacks an input. Export the thread again.")
        _lengthen(script)
        for call in (call for task in script.tasks() for call in with_inner(task.calls)):
            if call.kind == "task" and python != _PYTHON:  # Its key covers bytecode.
                call.key = ""
    return case


def _json_in(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ReplayError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a case.")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ReplayError(f"Cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    except (RecursionError, ValueError):
        cause = "it is nested too deeply, or holds too long a number"
    raise ReplayError(f"{path} is damaged: {cause}. Restore it, or export the thread again.")
