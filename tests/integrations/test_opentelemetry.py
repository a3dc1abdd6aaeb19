"""A real OpenTelemetry instrumentation of LangChain, with spans that stay in memory."""

import json

import pytest
from openinference.instrumentation.langchain import LangChainInstrumentor, get_current_span
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from redraft.graph import MessagesState
from redraft.prebuilt import ToolNode
from redraft.types import Command, TracePolicy
from tests.support.building import THREAD, ask, both_drivers, chain, mark, saved
from tests.support.models import ScriptedModel, call, calling


@pytest.fixture
def exporter():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    yield exporter
    LangChainInstrumentor().uninstrument()
    provider.shutdown()


def by_path(exporter):
    """Return the finished spans by the names from their root down, in the order in which they began."""
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

    def path(span):
        return f"{path(spans[span.parent.span_id])}/{span.name}" if span.parent else span.name

    return {path(span): span for span in sorted(spans.values(), key=lambda span: span.start_time)}


def origins(exporter):
    found = {path: json.loads(span.attributes["metadata"]) for path, span in by_path(exporter).items()}
    return {path: metadata.get("redraft_origin") for path, metadata in found.items()}


@both_drivers
def test_a_run_is_one_trace_with_its_subgraphs_models_and_tools(via, exporter):
    def double(n: int) -> int:
        """Double a number."""
        return n * 2

    def think(state):
        get_current_span().set_attribute("customer", "ida")
        return {"messages": [ScriptedModel(replies=[calling(call("double", n=2))]).invoke("hi")]}

    agent = chain(schema=MessagesState, think=think, tools=ToolNode([double])).compile(name="helper")
    via(saved(chain(schema=MessagesState, inner=agent), name="main")).invoke({"messages": []}, THREAD)

    spans = by_path(exporter)
    inside = ["", "/think", "/think/ScriptedModel", "/tools", "/tools/double"]
    assert list(spans) == ["main", "main/inner", *(f"main/inner/helper{path}" for path in inside)]
    assert len({span.context.trace_id for span in spans.values()}) == 1
    assert {span.attributes["session.id"] for span in spans.values()} == {"t"}
    assert spans["main/inner/helper/think"].attributes["customer"] == "ida"


def test_a_pause_is_no_error(exporter):
    graph = saved(chain(a=ask("?")))
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="yes"), THREAD)

    assert [span.status.is_ok for span in exporter.get_finished_spans()] == [True] * 4


@both_drivers
def test_corrected_and_reused_steps_have_marked_spans(via, exporter):
    builder = chain(
        find=lambda state: {"value": 61},
        draw=mark("picture"),
        write=lambda state: {"trail": [state["value"]]},
    )
    graph = via(saved(builder.add_conditional_edges("draw", lambda state: "write"), name="main"))
    graph.invoke({}, THREAD)
    graph.correct_step(THREAD, "find", {"value": 16}, by="ana")
    exporter.clear()

    graph.invoke(None, THREAD)

    marks = {"main/find": "corrected", "main/draw": "reused"}
    assert origins(exporter) == {"main": None, "main/draw/condition": None, "main/write": None, **marks}
    outputs = [json.loads(by_path(exporter)[path].attributes["output.value"]) for path in marks]
    assert outputs == [{"value": 16}, {"trail": ["picture"]}]


def test_a_correction_inside_a_subgraph_is_marked_there(exporter):
    inner = chain(draw=mark("picture"), find=lambda state: {"value": 61}).compile(name="child")
    graph = saved(chain(inner=inner), name="main")
    graph.invoke({}, THREAD)
    graph.correct_step(THREAD, "find", {"value": 16}, by="ana")
    exporter.clear()

    graph.invoke(None, THREAD)

    marks = {path: origin for path, origin in origins(exporter).items() if origin}
    assert marks == {"main/inner/child/draw": "reused", "main/inner/child/find": "corrected"}


def test_a_node_that_runs_again_under_a_correction_has_that_as_a_marked_span_inside(exporter):
    builder = chain(find=lambda state: {"value": 61}, judge=lambda state: {"trail": [state["value"] > 0]})
    graph = saved(builder, name="main")
    graph.invoke({}, THREAD)
    graph.invoke(None, graph.correct_step(THREAD, "judge", {"trail": ["doubtful"]}, by="ana"))
    graph.correct_step(THREAD, "find", {"value": 16}, by="ana")
    exporter.clear()

    graph.invoke(None, THREAD)

    assert origins(exporter) == {
        "main": None,
        "main/find": "corrected",
        "main/judge": None,
        "main/judge/corrected": "corrected",
    }


def test_a_trace_policy_also_hides_a_reused_output(exporter):
    hidden = (mark("secret"), {"trace_policy": TracePolicy(process_outputs=lambda output: {})})
    graph = saved(chain(find=lambda state: {"value": 61}, hidden=hidden), name="main")
    graph.invoke({}, THREAD)
    graph.correct_step(THREAD, "find", {"value": 16}, by="ana")
    exporter.clear()

    graph.invoke(None, THREAD)

    assert origins(exporter)["main/hidden"] == "reused"
    assert "secret" not in by_path(exporter)["main/hidden"].to_json()
