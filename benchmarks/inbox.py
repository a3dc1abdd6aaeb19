"""The CPU time of the inbox's pages, with a long queue and a long thread: python -m benchmarks.inbox --help

A real server answers on loopback. Each figure is the median, over requests that no cache can answer, of the
CPU time of its process and, on PostgreSQL, of the database's too. Each reply is checked.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TypedDict

import httpx
import psutil
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from benchmarks.database import temporary_database
from redraft.graph import START, MessagesState, StateGraph
from redraft.prebuilt import ToolNode, tools_condition
from redraft.server.storage import threads
from redraft.server.storage.database import ServerDatabase
from redraft.types import interrupt

ROUNDS = 15


class Claim(TypedDict):
    subject: str
    letter: str


def approve(state):
    interrupt(f"Send the letter about {state['subject']}?")


claims = StateGraph(Claim).add_node(approve).add_edge(START, "approve").compile()


class Asker(BaseChatModel):
    """Asks for one lookup in each turn."""

    @property
    def _llm_type(self):
        return "asker"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        number = len(messages)
        lookup = {"name": "look_up", "args": {"query": f"ferry {number}"}, "id": f"call-{number}"}
        reply = AIMessage(f"Turn **{number}**. " + "Let me see. " * 20, tool_calls=[lookup])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def look_up(query: str):
    """Look something up."""
    return f"All about {query}. " + "It sails daily. " * 30


def ask(state, config):
    if len(state["messages"]) > config["configurable"]["calls"]:
        interrupt("May I go on?")
    return {"messages": [Asker().invoke(state["messages"])]}


chat = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode([look_up])).add_edge(START, "ask")
agent = chat.add_conditional_edges("ask", tools_condition).add_edge("tools", "ask").compile()


def fill_threads(db, calls):
    """Run an agent until it asks, and copy its thread for each round."""
    server = ServerDatabase(db)
    config = {"configurable": {"thread_id": "agent", "calls": calls}, "recursion_limit": calls * 2}
    agent.copy({"checkpointer": server.saver}).invoke({"messages": "Find the ferries."}, config)
    ids = [f"{page}{n}" for page in ("review", "timeline") for n in range(ROUNDS)]
    for id in ids:
        server.saver.copy_thread("agent", id)
    with server.transaction(write=True) as tx:
        for id in ("agent", *ids):
            threads.insert(tx, threads.Thread(id, "agent"))
    server.close()


def fill_queue(db, count):
    """Pause threads that each hold 300 words, drawn by Zipf's law from 20,000."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(20_000)]
    drawn = chance.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=300 * count)
    server = ServerDatabase(db)
    graph = claims.copy({"checkpointer": server.saver})
    with server.transaction(write=True) as tx:
        for n in range(count):
            threads.insert(tx, threads.Thread(f"t{n}", "claims", {"team": f"team{n % 4}", "customer": n}))
    for n in range(count):
        letter = f"Dear customer, {' '.join(drawn[300 * n : 300 * (n + 1)])} ref{n}x"
        graph.invoke({"subject": f"Claim {n}", "letter": letter}, {"configurable": {"thread_id": f"t{n}"}})
    server.close()


def cpu_seconds(process, db):
    """Read the scheduler's own count, since psutil's is in steps of 10 ms."""
    pids = [process.pid]
    if "://" in db:
        port = httpx.URL(db).port
        peers = {c.laddr.port for c in psutil.Process(process.pid).net_connections() if c.raddr}
        for c in psutil.net_connections():
            if c.raddr and c.laddr.port == port and c.raddr.port in peers and c.pid:
                pids.append(c.pid)
    counts = {}
    for pid in pids:
        for task in Path(f"/proc/{pid}/task").iterdir():
            counts[task.name] = int((task / "schedstat").read_text().split()[0]) / 1e9
    return counts


def measure(client, process, db, name, request):
    times = []
    for round in range(ROUNDS):
        path, expected = request(round)
        before = cpu_seconds(process, db)
        reply = client.get(path)
        times.append(sum(now - before.get(task, 0) for task, now in cpu_seconds(process, db).items()))
        assert re.search(expected, reply.headers.get("location", reply.text)), (path, reply.text[-2000:])
    print(f"| {name} | {statistics.median(times) * 1000:.0f} | {max(times) * 1000:.0f} |", flush=True)


def measure_all(client, process, db, count):
    before = cpu_seconds(process, db)
    while "data-unindexed" in client.get("/inbox?q=unheard").text:
        time.sleep(2)
    spent = sum(now - before.get(task, 0) for task, now in cpu_seconds(process, db).items())
    print(f"Indexing {count:,} threads took {spent:.1f} s of CPU.\n")
    print("| Request | Median ms | Most ms |\n|---|--:|--:|")
    pages, middle = count // 25, count // 2
    requests = {
        "The list, a page that nobody has seen": lambda n: (
            f"/inbox?page={pages - n}",
            f"Claim {count - 25 * n - 1}<",
        ),
        "The list, refreshing": lambda n: ("/inbox/-/list/pulse", "Claim 24<"),
        "The list, filtered by metadata": lambda n: (f"/inbox?meta=team%3Dteam1&page={n + 2}", "data-row"),
        "A search for a word of one thread": lambda n: (f"/inbox?q=ref{middle + n}x", f"Claim {middle + n}<"),
        "A search for a word of all": lambda n: (f"/inbox?q=customer&page={pages // 4 + n}", f"{count:,}"),
        "Next": lambda n: (f"/inbox/-/next?after=t{middle + n}", rf"/t{middle + n + 1}\?"),
        "Next, in a search": lambda n: (
            f"/inbox/-/next?after=t{middle + n}&list=q%3Ddear",
            rf"/t{middle + n + 1}\?",
        ),
        "A long thread's review page": lambda n: (f"/inbox/review{n}", "May I go on"),
        "A long thread's timeline": lambda n: (f"/inbox/timeline{n}/steps?page={n + 1}", "It sails daily"),
    }
    for name, request in requests.items():
        measure(client, process, db, name, request)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=10_000)
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--postgres", action="store_true", help="use a temporary PostgreSQL, not SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        db = stack.enter_context(temporary_database()) if options.postgres else str(folder / "redraft.db")
        fill_queue(db, options.threads)
        fill_threads(db, options.calls)
        graphs = {name: f"{__file__}:{name}" for name in ("claims", "agent")}
        (config := folder / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
        command = [sys.executable, "-m", "redraft", "serve", str(config), "--db", db, "--port", "0"]
        log = stack.enter_context((folder / "log").open("w"))
        process = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        )
        stack.callback(process.terminate)
        url = process.stdout.readline().split()[-1]
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            measure_all(client, process, db, options.threads)


if __name__ == "__main__":
    main()
