"""python -m benchmarks.repeats: the model and tool calls that are made after one tool result is corrected.

Redraft corrects the call. LangGraph forks at the first checkpoint of the outermost graph that holds the wrong
text, with that text replaced by hand, which spares it the rest of a subagent's run. The ideal is counted on
LangGraph too: the calls of a fresh run with the right result that the first run had not made.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

THREAD = {"configurable": {"thread_id": "t"}}
Calls = list[tuple[str, str]]


def _run(graph: Any, input: Any, config: Any, fact: str) -> Calls:
    """Return the calls that a run makes, having checked that it ends with this fact and no other."""
    from benchmarks.agents import RIGHT, WRONG, World

    World.calls = []
    result = graph.invoke(input, config)
    answer = result["messages"][-1].text
    assert "__interrupt__" not in result and [f for f in (WRONG, RIGHT) if f in answer] == [fact], result
    return World.calls


def _corrected(graph: Any) -> Any:
    from benchmarks.agents import RIGHT, WRONG

    call = graph.find_origin(THREAD, WRONG)
    graph.correct_call(THREAD, call.id, call.result.replace(WRONG, RIGHT), by="reviewer")
    return THREAD


def _forked(graph: Any) -> Any:
    from benchmarks.agents import RIGHT, WRONG

    history = list(graph.get_state_history(THREAD))[::-1]
    place = next(place for place, state in enumerate(history) if WRONG in str(state.values))
    values = history[place].values
    if "documents" in values:
        update = {"documents": [text.replace(WRONG, RIGHT) for text in values["documents"]]}
    else:
        last = values["messages"][-1]
        update = {"messages": [last.model_copy(update={"content": last.text.replace(WRONG, RIGHT)})]}
    return graph.update_state(history[place].config, update, as_node=history[place - 1].next[0])


def _counted(calls: Iterable[tuple[str, str]]) -> str:
    kinds = Counter(kind for kind, _ in calls)
    return f"{kinds['model']} + {kinds['tool']}"


def measure(package: str) -> dict[str, dict[str, str]]:
    """Return each shape's counts on one package. A process can do this for only one."""
    if package == "redraft":
        from redraft import compat

        compat.install()
    from langgraph.checkpoint.memory import InMemorySaver

    from benchmarks.agents import RIGHT, SHAPES, WRONG, World

    found, question = {}, {"messages": "Compare tea, rice and salt"}
    for name, build in SHAPES.items():
        World.fact, graph = WRONG, build(InMemorySaver())
        first = _run(graph, question, THREAD, WRONG)
        after = _run(graph, None, _corrected(graph) if package == "redraft" else _forked(graph), RIGHT)
        World.fact = RIGHT
        fresh = _run(build(InMemorySaver()), question, THREAD, RIGHT)
        counts = {"first": first, "after": after, "ideal": (Counter(fresh) - Counter(first)).elements()}
        found[name] = {figure: _counted(calls) for figure, calls in counts.items()}
    return found


def _in_a_process(package: str) -> dict[str, dict[str, str]]:
    quiet = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    command = [sys.executable, "-m", "benchmarks.repeats", package]
    return json.loads(subprocess.check_output(command, env=os.environ | quiet))


def report() -> str:
    ours, theirs = _in_a_process("redraft"), _in_a_process("langgraph")
    lines = [
        "| Model + tool calls | First run | LangGraph's fork | Redraft | Ideal |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, peer in theirs.items():
        assert ours[name]["first"] == peer["first"], f"The first runs of {name} differ"
        lines.append(
            f"| {name} | {peer['first']} | {peer['after']} | {ours[name]['after']} | {peer['ideal']} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])) if sys.argv[1:] else report())
