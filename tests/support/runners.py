"""Real processes that run graphs on a database. Each is forked from a server that has the imports done."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from redraft.checkpoint.log import claims
from redraft.checkpoint.urls import open_saver
from redraft.errors import ConflictError
from redraft.graph import END, START, StateGraph
from redraft.types import Command, Send, interrupt
from tests.support.stored_graphs import State, counter, on

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "redraft.checkpoint.postgres", "redraft.checkpoint.sqlite"])


@contextmanager
def started(function, *arguments):
    """Give the process, and a pipe whose other end is the function's first argument."""
    ours, theirs = processes.Pipe()
    process = processes.Process(target=function, args=(theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield process, ours
    finally:
        process.kill()
        process.join()
        ours.close()


def heard(pipe):
    assert pipe.poll(60), "The process said nothing"
    return pipe.recv()


def note(path, text):
    with open(path, "a") as file:
        file.write(f"{text}\n")


def wait_in_second_step(pipe, location, options):
    """Say "waiting", go on when told, and say how the run ended."""

    def each(n):
        if n == 2:
            pipe.send("waiting")
            pipe.recv()

    try:
        pipe.send(counter(open_saver(location, **options), 3, each).invoke({}, on()))
    except Exception as error:
        pipe.send(error)


def abandon_a_run(pipe, location):
    stream = counter(saver := open_saver(location), 3).stream({}, on())
    next(stream)
    [claim] = map(claims.holder, claims.active)
    claim.displace()
    pipe.send(saver.get_thread("t").status)
    pipe.recv()


def rounds(saver, effects, is_over):
    """Each round is a lone step, three tasks at once and a subgraph of two steps. Each notes its effect."""

    def effect(name):
        def node(state):
            note(effects, label := f"{state['n']}{name}{state.get('topic', '')}")
            return {"draft": label} if name in "de" else {"log": [label]}

        return node

    inner = StateGraph(State).add_node("d", effect("d")).add_node("e", effect("e"))
    inner = inner.add_edge(START, "d").add_edge("d", "e").compile()

    def call(state):
        return {"log": [inner.invoke({"n": state["n"]})["draft"]], "n": state["n"] + 1}

    builder = StateGraph(State).add_node("a", effect("a")).add_node("b", effect("b")).add_node(call)
    builder.add_edge(START, "a").add_edge("b", "call")
    builder.add_conditional_edges("a", lambda s: [Send("b", {"n": s["n"], "topic": t}) for t in "123"])
    builder.add_conditional_edges("call", lambda state: END if is_over else "a")
    return builder.compile(checkpointer=saver)


def run_until_killed(pipe, location, thread_id, effects, is_async):
    graph = rounds(open_saver(location), effects, False)
    given = None if graph.get_state(on(thread_id)).next else {"n": 0}
    pipe.send("starting")
    config = {**on(thread_id), "recursion_limit": 10**9}
    if is_async:
        import asyncio

        asyncio.run(graph.ainvoke(given, config))
    graph.invoke(given, config)


def approval(saver, effects):
    def ask(state):
        return {"log": [interrupt("Pay?")]}

    def pay(state, config):
        note(effects, f"{config['configurable']['thread_id']} {state['log'][-1]}")

    builder = StateGraph(State).add_sequence([ask, pay]).add_edge(START, "ask")
    return builder.compile(checkpointer=saver)


def contend(pipe, location, effects, gate):
    """Do each order on two threads, just when the other processes do. Say which were acknowledged."""
    saver = open_saver(location)
    asking = approval(saver, effects)
    both = threading.Barrier(2, action=gate.wait)

    def act(kind, thread_id, head, name):
        config = on(thread_id)
        both.wait()
        try:
            if kind == "run":
                counter(saver, 0, lambda n: note(effects, f"{thread_id} {name}")).invoke(
                    {"log": [name]}, config
                )
            elif kind == "update":
                asking.update_state(config, {"log": [name]})
            elif kind == "edit":
                asking.edit_state(config, {"draft": name}, by=name, expect=head)
            else:
                asking.invoke(Command(resume=name), config, by=name, expect=head)
        except ConflictError:
            return None
        return name

    with ThreadPoolExecutor(2) as pool:
        while True:
            kinds, thread_id, head = pipe.recv()
            names = [f"{kind}-{os.getpid()}-{time.monotonic_ns()}-{n}" for n, kind in enumerate(kinds)]
            pipe.send([*filter(None, pool.map(act, kinds, [thread_id] * 2, [head] * 2, names))])
