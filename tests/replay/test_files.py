"""Exported cases: what they hold, and what becomes of one that was changed."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import re
import sys
import types
import uuid

import pytest
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from pydantic import BaseModel, SecretStr

from redraft.errors import ReplayError
from redraft.func import task
from redraft.graph import START, MessagesState, StateGraph
from redraft.replay import files
from redraft.replay.batch import stored_case
from redraft.replay.files import read_case, write_case
from redraft.testing import assert_replays
from tests.support.building import THREAD, State, chain, mark, saved
from tests.support.providers import API_KEY, Provider


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Point:
    x: float


class Order(BaseModel):
    id: uuid.UUID
    login: SecretStr | None = None


def exported(graph, input, folder, redact=None, config=THREAD):
    graph.invoke(input, config)
    return write_case(stored_case(graph.checkpointer, config["configurable"]["thread_id"]), folder, redact)


@pytest.fixture
def case(tmp_path):
    return exported(saved(chain("a", "b")), {"value": "Grüße"}, tmp_path)


def test_every_kind_of_value_comes_back_as_it_was(tmp_path):
    value = [
        *(
            None,
            True,
            2**70,
            -0.0,
            float("inf"),
            "a\ud800\x00\n",
            b"\xff\x00",
            (1, [2]),
            {3},
            {1: "a", (2,): "b"},
        ),
        *(
            {"$tuple": 1, "$$": 2, "": 3},
            {"a": 1, "$message": 2},
            Colour.RED,
            Point(1.0),
            Order(id=uuid.uuid4()),
        ),
        *(datetime.datetime.now(datetime.UTC), decimal.Decimal("1.10"), ChatMessage("Hi", role="critic")),
        [
            HumanMessage("Hi", name="bo"),
            ToolMessage("", tool_call_id="1", artifact=[AIMessage("In"), AIMessage("It")]),
        ],
    ]
    graph = saved(chain(echo=lambda state: {"trail": state["value"]}))

    file = exported(graph, {"value": value}, tmp_path)

    assert repr(read_case(file).script.moves[0].value.get()) == repr({"value": value})
    assert_replays(graph, file)


def test_a_case_is_the_same_text_each_time_and_grows_in_line_with_its_thread(tmp_path):
    model = Provider(lambda request: f"Answer {request.number}. " * 10).openai()
    builder = StateGraph(MessagesState).add_node("say", lambda s: {"messages": model.invoke(s["messages"])})
    graph = saved(builder.add_edge(START, "say"))

    sizes = [len(exported(graph, {"messages": "More"}, tmp_path).read_bytes()) for _ in range(20)]
    again = write_case(stored_case(graph.checkpointer, "t"), tmp_path / "again")

    assert again.read_bytes() == (tmp_path / "t.case.json").read_bytes()
    assert again.read_text().startswith('{\n  "format": 1,\n')
    assert sizes[19] < 2.1 * sizes[9]
    assert_replays(graph, again)


def test_a_case_holds_no_credential_and_still_replays(tmp_path, monkeypatch):
    secrets = [
        f"made-up-{name}-0123456789" for name in ("state", "model", "config", "variable", "code", "field")
    ]
    monkeypatch.setenv("SHOP_API_KEY", secrets[3])
    model = Provider().openai()

    def use(state):
        given = state["value"]
        prompt = f"Log in with {given['api_key']}, {given['order'].login.get_secret_value()} or {secrets[3]}"
        return {
            "trail": [
                model.invoke(prompt).text,
                {"password": "hunter", "cookies": [secrets[4]], "key": "plain"},
            ]
        }

    class Login(State):
        access_token: str

    graph = saved(chain(use=use, log_in=lambda state: {"access_token": secrets[5]}, schema=Login))
    input = {"value": {"api_key": secrets[0], "order": Order(id=uuid.uuid4(), login=secrets[1])}}

    file = exported(graph, input, tmp_path, config={"configurable": {"thread_id": "t", "token": secrets[2]}})

    assert [secret for secret in (*secrets, "hunter", API_KEY) if secret in file.read_text()] == []
    assert '"key": "plain"' in file.read_text()
    assert_replays(graph, file)


def test_a_redacted_case_has_none_of_the_data_and_still_replays(tmp_path):
    model, mailed = Provider().openai(), []

    @tool
    def mail(to: str) -> str:
        """Mail someone."""
        return f"Sent to {to}"

    @task
    def log(to):
        mailed.append(to)

    def answer(state):
        log(state["value"]).result()
        reply = model.invoke(f"Write to {state['value']}").text
        return {"trail": [reply, {state["value"]: mail.invoke({"to": state["value"]})}]}

    graph, config = (
        saved(chain(answer=answer)),
        {"configurable": {"thread_id": "bo@example.com", "user": "bo@example.com"}},
    )
    graph.invoke({"value": "bo@example.com"}, config)
    graph.edit_state(config, {"value": "kim@example.com"}, by="ana@example.com", reason="Not bo@example.com")

    file = exported(graph, None, tmp_path, lambda text: re.sub(r"\w+@example\.com", "someone", text), config)

    assert "example" not in file.name + file.read_text()
    assert_replays(graph, file)
    assert mailed == ["bo@example.com"]


@pytest.mark.parametrize(
    ("redact", "cause"), [(lambda text: None, "must return a text"), (int, "raised ValueError")]
)
def test_a_redaction_that_fails_writes_nothing(tmp_path, redact, cause):
    with pytest.raises(ReplayError, match=cause):
        exported(saved(chain("a")), {}, tmp_path, redact)
    assert list(tmp_path.iterdir()) == []


def test_every_thread_id_gets_a_file_of_its_own_inside_the_folder(tmp_path):
    ids = ["../up", "a/b", "a-b", "A-B", "nul", ".", "\x1b[2J", "é" * 300]

    written = [
        exported(saved(chain("a")), {}, tmp_path, config={"configurable": {"thread_id": id}}) for id in ids
    ]

    assert sorted(written) == files.case_files(tmp_path) and len(
        {file.name.lower() for file in written}
    ) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9-]{1,80}\.case\.json", file.name) for file in written)
    assert [read_case(file).thread for file in written] == ids


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n\r\n").encode(),
    "formatted": lambda text: json.dumps(json.loads(text), indent="\t").encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_case_that_was_only_saved_again_replays(case, way):
    case.write_bytes(SAVED_AS[way](case.read_text(encoding="utf-8")))

    assert_replays(chain("a", "b").compile(), case)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:200], "is damaged: .* at line"),
        (lambda data: b"", "is damaged"),
        (lambda data: b"<<<<<<< HEAD\n" + data, "is damaged: .* at line 1"),
        (lambda data: data.decode().encode("latin-1"), "not UTF-8"),
        (lambda data: b"[" * 100_000, "nested too deeply"),
        (lambda data: b'{"name": "other"}', "is not a case"),
        (lambda data: data.replace(b'["b"]', b'["c"]'), "was edited or damaged after its export"),
        (lambda data: data.replace(b'"format": 1', b'"format": 2'), "has format 2, .* Upgrade"),
    ],
)
def test_a_case_that_cannot_be_used_says_why_and_the_others_still_run(case, change, cause):
    case.with_name("bad.case.json").write_bytes(change(case.read_bytes()))

    with pytest.raises(AssertionError, match=f"(?s)^1 of 2 cases failed.*bad.case.json.*{cause}"):
        assert_replays(chain("a", "b").compile(), case.parent)


def test_a_case_without_its_input_is_damaged_even_with_the_right_checksum(case):
    damaged = read_case(case)
    del damaged.script.moves[0]
    write_case(damaged, case.parent)

    with pytest.raises(AssertionError, match="is damaged: it lacks an input"):
        assert_replays(chain("a", "b").compile(), case)


def test_a_case_is_found_in_any_letter_case(case):
    case.with_name("OTHER.Case.JSON").write_bytes(case.read_bytes())

    assert len(assert_replays(chain("a", "b").compile(), case.parent)) == 2


def test_a_node_that_demands_a_key_for_its_client_needs_none(tmp_path, monkeypatch):
    provider = Provider()

    def ask(state):
        return {"value": provider.openai(api_key=os.environ["SHOP_API_KEY"]).invoke("Hi").text}

    monkeypatch.setenv("SHOP_API_KEY", API_KEY)
    file = exported(graph := saved(chain(ask=ask)), {}, tmp_path)
    monkeypatch.delenv("SHOP_API_KEY")

    assert_replays(graph, file)

    assert "SHOP_API_KEY" not in os.environ and len(provider.requests) == 1
    with pytest.raises(AssertionError, match="KeyError: 'SHOP_API_KEY'"):
        assert_replays(graph, file, models="live")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_node_that_exits_the_process_fails_its_case(case, is_async):
    async def leave(state):
        sys.exit(0)

    graph = chain(a=mark("a"), b=leave if is_async else lambda state: sys.exit(0)).compile()

    with pytest.raises(AssertionError, match="b fails with SystemExit"):
        assert_replays(graph, case)


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "large.case.json").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)

    with pytest.raises(ReplayError, match="over the limit of 256 MiB"):
        read_case(tmp_path / "large.case.json")


def test_a_case_imports_nothing_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "absent.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    lazy, asked = types.ModuleType("lazy"), []
    lazy.__getattr__ = lambda name: asked.append(name)
    monkeypatch.setitem(sys.modules, "lazy", lazy)

    @tool
    def fail() -> str:
        """Fail."""
        raise KeyError("gone")

    def survive(state):
        with pytest.raises(LookupError):
            fail.invoke({})

    graph = saved(chain(survive=survive))
    file = exported(graph, {"trail": [Point(1)]}, tmp_path)
    text = re.sub(r'"[\w.]*test_files:Point"', '"absent:Thing"', file.read_text())
    body = json.loads(text.replace('["builtins", "KeyError"]', '["lazy", "Error"]'))
    body["checksum"] = files._checksum({k: v for k, v in body.items() if k not in ("format", "checksum")})
    file.write_text(json.dumps(body))
    assert "absent:Thing" in file.read_text() and '"lazy"' in file.read_text()

    assert_replays(graph, file)

    assert "absent" not in sys.modules and "Error" not in asked


def test_a_failed_test_shows_the_first_difference(case):
    with pytest.raises(AssertionError) as failure:
        assert_replays(chain(a=mark("a"), b=mark("B")).compile(), case.parent)

    assert (
        str(failure.value) == f"1 of 1 cases failed.\n\n{case}: b writes another value to trail\n- * b\n+ * B"
    )


def test_a_test_without_cases_or_a_graph_does_not_pass(case, tmp_path):
    (tmp_path / "empty").mkdir()
    for path, cause in (("empty", r"no \*.case.json file"), ("missing", "no file or folder")):
        with pytest.raises(ReplayError, match=cause):
            assert_replays(chain("a").compile(), tmp_path / path)
    with pytest.raises(TypeError, match="compile"):
        assert_replays(chain("a"), case)


@pytest.mark.anyio
async def test_an_async_graph_replays_even_from_inside_an_event_loop(tmp_path):
    model = Provider().openai()

    async def write(state):
        return {"value": (await model.ainvoke("Go")).text}

    graph = saved(chain(write=write))
    await graph.ainvoke({}, THREAD)

    assert assert_replays(graph, write_case(stored_case(graph.checkpointer, "t"), tmp_path))[0].is_same
