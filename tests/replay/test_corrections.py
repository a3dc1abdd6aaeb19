"""Whether people's corrections are still needed, with recorded and with live models."""

import pytest
from langchain_core.tools import tool

from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode, tools_condition
from redraft.types import Command, interrupt
from tests.support.building import THREAD, both_drivers, chain, saved
from tests.support.providers import API_KEY, TOKENS, Provider


def newsroom(number, saver=None, **options):
    builder = chain(
        research=lambda state: {"value": number}, write=lambda state: {"trail": [f"{state['value']} aboard"]}
    )
    return builder.compile(saver, **options) if saver else saved(builder, **options)


def by_step():
    graph = newsroom(120)
    graph.invoke({}, THREAD)
    graph.correct_step(THREAD, "research", {"value": 180}, by="ana", reason="The notice")
    graph.invoke(None, THREAD)
    return graph


def by_edit(change):
    graph = newsroom(120, interrupt_before=["write"])
    graph.invoke({}, THREAD)
    change(graph, {"by": "ana", "reason": "The notice"})
    graph.invoke(None, THREAD)
    return graph


WAYS = {
    "step": by_step,
    "edit": lambda: by_edit(lambda graph, who: graph.edit_state(THREAD, {"value": 180}, **who)),
    "update": lambda: by_edit(lambda graph, who: graph.update_state(THREAD, {"value": 180}, **who)),
    "command": lambda: by_edit(
        lambda graph, who: graph.invoke(Command(update={"value": 180}), THREAD, **who)
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("today", "is_needed", "differs"), [(120, True, []), (180, False, []), (150, True, ["research"])]
)
def test_a_correction_is_needed_until_the_code_gives_the_persons_value(way, today, is_needed, differs):
    report = newsroom(today, WAYS[way]().checkpointer).replay(THREAD)

    [fix] = report.corrections
    assert (fix.node, fix.field, fix.by, fix.reason) == ("research", "value", "ana", "The notice")
    assert (fix.original, fix.corrected, fix.today, fix.still_needed) == (120, 180, today, is_needed)
    assert [each.node for each in report.differences] == differs


@both_drivers
@pytest.mark.parametrize("is_async", [False, True])
def test_a_judge_decides_in_place_of_equality(via, is_async):
    asked = []

    def judge(original, corrected, today):
        asked.append((original, corrected, today))
        return abs(today - corrected) > 5

    async def ajudge(*values):
        return judge(*values)

    report = via(newsroom(179, by_step().checkpointer)).replay(THREAD, judge=ajudge if is_async else judge)

    assert (asked, report.corrections[0].still_needed, report.is_same) == ([(120, 180, 179)], False, True)


@pytest.mark.parametrize(
    ("judge", "cause"), [(lambda *values: 1 / 0, "raised ZeroDivisionError"), (print, "returned None")]
)
def test_a_judge_that_fails_passes_nothing_and_loses_no_report(judge, cause):
    report = newsroom(180, by_step().checkpointer).replay(THREAD, judge=judge)

    assert report.status == "error" and report.problem.startswith(f"The judge {cause}")
    assert (report.corrections[0].today, report.corrections[0].still_needed) == (180, True)


def test_a_field_that_a_correction_left_as_it_was_is_no_correction():
    graph = saved(chain(research=lambda state: {"value": 120, "trail": ["brochure"]}))
    graph.invoke({}, THREAD)
    graph.correct_step(THREAD, "research", {"value": 180, "trail": ["brochure"]}, by="ana")
    graph.invoke(None, THREAD)

    report = graph.replay(THREAD)

    assert (report.is_same, [fix.field for fix in report.corrections]) == (True, ["value"])


def test_a_correction_that_the_replay_does_not_reach_counts_as_needed():
    saver = by_step().checkpointer
    broken = chain(research=lambda state: 1 / 0, write=lambda state: None).compile(saver)

    [fix] = broken.replay(THREAD).corrections

    assert (fix.was_reached, fix.still_needed, fix.verdict) == (False, True, "was not reached")


class Desk:
    """A model that looks a ferry up, and then says 120 unless it is told to read the notice."""

    def __init__(self):
        self.provider, self.looked = Provider(self.think), []
        self.graph = self.build("Answer.")
        self.graph.invoke({"messages": "How many?"}, THREAD)
        self.graph.correct_call(THREAD, self.graph.get_calls(THREAD)[2].id, "180", by="ana", reason="Old")
        self.graph.invoke(None, THREAD)
        self.provider.requests.clear()

    def think(self, request):
        if "refuse" in request.text:
            return 401
        if request.last.startswith("Title"):
            return f"{request.last}!"
        if not request.turn:
            return [("look", {"name": "ship" if "ship" in request.text else "ferry"})]
        return "180" if "notice" in request.text else "120"

    def build(self, prompt):
        @tool
        def look(name: str) -> str:
            """Look something up."""
            self.looked.append(name)
            return "A brochure"

        model = self.provider.openai()
        bound = model.bind_tools([look])
        builder = StateGraph(MessagesState).add_node("tools", ToolNode([look]))
        builder.add_node(
            "agent", lambda s: {"messages": [bound.invoke([("system", prompt), *s["messages"]])]}
        )
        builder.add_node("title", lambda s: {"messages": [model.invoke(f"Title: {s['messages'][-1].text}")]})
        builder.add_conditional_edges("agent", tools_condition, {"tools": "tools", "__end__": "title"})
        builder.add_edge(START, "agent").add_edge("tools", "agent")
        return builder.compile(self.graph.checkpointer) if hasattr(self, "graph") else saved(builder)


def test_a_corrected_call_keeps_its_request_and_is_needed_on_the_same_code():
    desk = Desk()

    report = desk.graph.replay(THREAD, models="live")

    [fix] = report.corrections
    assert (fix.kind, fix.node, fix.tool, fix.reason) == ("call", "agent", desk.provider.name, "Old")
    assert (fix.request[-1].text, fix.original.text, fix.corrected.text) == ("A brochure", "120", "180")
    assert (report.is_same, fix.still_needed, desk.provider.requests) == (True, True, [])


@both_drivers
@pytest.mark.parametrize(("prompt", "today"), [("Read the notice.", "180"), ("Be kind.", "120")])
def test_live_models_get_only_the_requests_without_a_record(via, prompt, today):
    desk = Desk()

    report = via(desk.build(prompt)).replay(THREAD, models="live")

    [fix] = report.corrections
    assert (report.differences, fix.today.text, fix.still_needed) == ([], today, today != "180")
    assert (report.live_calls, report.tokens) == (2, 2 * TOKENS)
    assert (desk.provider.prompts, desk.looked) == (["How many?", "A brochure"], ["ferry"])


def test_a_live_model_that_asks_for_another_tool_call_does_not_get_it():
    desk = Desk()

    report = desk.build("It is a ship.").replay(THREAD, models="live")

    assert [(each.kind, each.node) for each in report.differences] == [
        ("write", "agent"),
        ("request", "tools"),
    ]
    assert desk.looked == ["ferry"]


def test_live_requests_stop_at_the_limit_or_at_a_providers_error():
    desk = Desk()

    limited = desk.build("Be kind.").replay(THREAD, models="live", max_calls=1)
    assert (limited.status, limited.is_over_budget, len(desk.provider.requests)) == ("error", True, 1)

    refused = desk.build("Please refuse.").replay(THREAD, models="live")
    assert "Incorrect API key" in refused.problem and API_KEY not in refused.problem


@pytest.mark.parametrize(("today", "is_needed"), [("refund", True), ("voucher", False)])
def test_an_edit_that_names_another_tool_is_a_correction(today, is_needed):
    def asking(name):
        question = {"action_requests": [{"name": name, "args": {"amount": 9}}]}
        return chain(review=lambda state: {"value": interrupt(question)})

    graph = saved(asking("refund"))
    graph.invoke({}, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "voucher", "args": {"amount": 9}}}
    graph.invoke(Command(resume={"decisions": [edit]}), THREAD, by="ana")

    [correction] = asking(today).compile(graph.checkpointer).replay(THREAD).corrections
    assert (correction.tool, correction.field, correction.still_needed) == ("refund", "name", is_needed)
