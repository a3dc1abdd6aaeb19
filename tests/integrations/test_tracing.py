from uuid import uuid4

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from redraft.callbacks import GraphCallbackHandler
from redraft.func import entrypoint, task
from redraft.graph import END
from redraft.types import Command, RetryPolicy, TracePolicy
from tests.support.building import THREAD, Counted, ask, both_drivers, chain, fan, mark, saved
from tests.support.models import ScriptedModel


def trace(runnable, input, **config):
    collector = RunCollectorCallbackHandler()
    runnable.invoke(input, {"callbacks": [collector], **config})
    (root,) = collector.traced_runs
    return root


def tree(run):
    return {child.name: tree(child) for child in run.child_runs}


def talk(state):
    return {"trail": [ScriptedModel(replies=["hello"]).invoke("hi").content]}


@both_drivers
def test_graphs_nodes_routers_and_models_nest_without_passing_a_config(via):
    def route(state):
        return talk(state) and END

    child = chain(inner=talk).compile(name="child")
    builder = fan(a=talk, b=lambda state: child.invoke({}), c=child).add_conditional_edges("a", route)

    root = trace(via(builder.compile(name="main")), {})

    model = {"ScriptedModel": {}}
    inside = {"child": {"inner": model}}
    assert (root.name, tree(root)) == ("main", {"a": {**model, "route": model}, "b": inside, "c": inside})


@both_drivers
def test_a_graph_nests_under_the_runnable_that_calls_it(via):
    graph = chain("a").compile(name="graph")

    assert tree(trace(via(RunnableLambda(lambda given: graph.invoke(given))), {})) == {"graph": {"a": {}}}


@both_drivers
def test_task_functions_nest_under_their_caller(via):
    step = task(talk)

    @entrypoint()
    def main(given):
        return step(given).result()

    assert tree(trace(via(main), {})) == {"main": {"talk": {"ScriptedModel": {}}}}


@both_drivers
def test_a_run_carries_its_name_id_tags_metadata_input_and_output(via):
    run_id, graph = uuid4(), via(chain("a").compile())

    root = trace(graph, {"value": 1}, run_name="job", run_id=run_id, tags=["t"], metadata={"m": 1})

    (node,) = root.child_runs
    assert (root.name, root.id, root.outputs) == ("job", run_id, {"trail": ["a"], "value": 1})
    assert (node.inputs, node.outputs) == ({"trail": [], "value": 1}, {"trail": ["a"]})
    assert set(node.tags) == {"t", "graph:step:1"}
    assert node.metadata.items() >= {"m": 1, "langgraph_node": "a", "langgraph_step": 1}.items()


def test_each_attempt_is_a_run_of_its_own():
    policy = RetryPolicy(initial_interval=0, jitter=False)

    root = trace(chain(a=(Counted("a", ConnectionError()), {"retry_policy": policy})).compile(), {})

    assert [bool(run.error) for run in (root, *root.child_runs)] == [False, True, False]


@pytest.mark.parametrize("hide", [lambda payload: {}, lambda payload: 1 / 0], ids=["works", "fails"])
def test_a_trace_policy_hides_a_payload_from_the_trace_alone(hide):
    policy = TracePolicy(process_inputs=hide, process_outputs=hide)
    graph = chain(a=(mark("secret"), {"trace_policy": policy})).compile()

    root = trace(graph, {"value": "secret"})

    assert "secret" not in repr([(run.inputs, run.outputs) for run in root.child_runs])
    assert root.outputs == {"trail": ["secret"], "value": "secret"}


@both_drivers
def test_a_graph_handler_hears_of_pauses_and_resumes(via):
    heard = []

    class Listener(GraphCallbackHandler):
        def on_interrupt(self, event):
            heard.append([question.value for question in event.interrupts])

        def on_resume(self, event):
            heard.append("resumed")

    graph, config = via(saved(chain(a=ask("?")))), {**THREAD, "callbacks": [Listener()]}
    graph.invoke({}, config)
    graph.invoke(Command(resume="yes"), config)

    assert heard == [["?"], "resumed"]
