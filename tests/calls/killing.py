"""A node that makes many calls, for processes that are killed. Each call notes its start in a file."""

import asyncio
import os
import time
import uuid

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from redraft.checkpoint.urls import open_saver
from redraft.func import task
from tests.support.building import chain
from tests.support.runners import note, processes

processes.set_forkserver_preload([__name__, "redraft.checkpoint.postgres", "redraft.checkpoint.sqlite"])

ROUNDS = 8
STAGES = [["draft"], ["pay"], ["slot0", "slot1", "slot2"], ["task"]]
"""The calls of one round. Those of a stage run side by side."""


def work(path, label):
    note(path, f"{label} {(result := uuid.uuid4().hex)}")
    time.sleep(0.001)
    return result


class Noting(BaseChatModel):
    path: str
    _llm_type = "noting"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        reply = AIMessage(work(self.path, messages[0].text.split()[0]))
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def pay(path: str, label: str, draft: str) -> str:
    """Pay."""
    return work(path, label)


@task
def step(path, label):
    return work(path, label)


def slots(n):
    return [f"{n}-{slot} {time.time()}" for slot in STAGES[2]]


def node(state):
    model, path, results = Noting(path=state["value"]), state["value"], []
    for n in range(ROUNDS):
        results.append(model.invoke(f"{n}-draft {time.time()}").text)
        results.append(pay.invoke({"path": path, "label": f"{n}-pay", "draft": results[-1]}))
        results += [reply.text for reply in model.batch(slots(n))]
        results.append(step(path, f"{n}-task").result())
    return {"trail": results}


async def anode(state):
    model, path, results = Noting(path=state["value"]), state["value"], []
    for n in range(ROUNDS):
        results.append((await model.ainvoke(f"{n}-draft {time.time()}")).text)
        results.append(await pay.ainvoke({"path": path, "label": f"{n}-pay", "draft": results[-1]}))
        results += [reply.text for reply in await asyncio.gather(*map(model.ainvoke, slots(n)))]
        results.append(await step(path, f"{n}-task"))
        while n == ROUNDS // 2 and os.path.exists(f"{path}.hold"):
            note(f"{path}.held", os.getpid())
            await asyncio.sleep(0.05)
    return {"trail": results}


served = chain(work=anode).compile()


def run(saver, path, is_async):
    """Begin the thread that is named after a file, or go on with it."""
    graph, config = (
        chain(work=anode if is_async else node).compile(saver),
        {"configurable": {"thread_id": path}},
    )
    given = None if graph.get_state(config).created_at else {"value": path}
    return asyncio.run(graph.ainvoke(given, config)) if is_async else graph.invoke(given, config)


def run_until_killed(pipe, location, path, is_async):
    run(open_saver(location), path, is_async)
    pipe.recv()
