"""The CPU time of the inbox's pages, with a long queue and a long thread: python -m benchmarks --inbox

A real server answers on loopback. Each figure is the median, over the rounds, of the CPU time of its process
and, on PostgreSQL, of the database's too. Each round asks for other threads, and each reply is checked.
"""

import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict
from uuid import NAMESPACE_OID, uuid5

import httpx
import psutil
import psycopg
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

THREADS, CALLS = 10_000, 2000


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


def fill_threads(db, calls, rounds):
    """Run an agent until it asks, and copy its thread for each round."""
    server = ServerDatabase(db)
    config = {"configurable": {"thread_id": "agent", "calls": calls}, "recursion_limit": calls * 2}
    agent.copy({"checkpointer": server.saver}).invoke({"messages": "Find the ferries."}, config)
    ids = [f"{page}{n}" for page in ("review", "timeline") for n in range(rounds)]
    for id in ids:
        server.saver.copy_thread("agent", id)
    with server.transaction(write=True) as tx:
        for id in ("agent", *ids):
            threads.insert(tx, threads.Thread(id, "agent"))
    server.close()


def id_of(number):
    """Return an id that is as scattered in the database's indexes as a real one."""
    return str(uuid5(NAMESPACE_OID, str(number)))


def fill_queue(db, count):
    """Pause threads that each hold 300 words, drawn by Zipf's law from 20,000."""
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(20_000)]
    drawn = chance.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=300 * count)
    server = ServerDatabase(db)
    graph = claims.copy({"checkpointer": server.saver})
    with server.transaction(write=True) as tx:
        for n in range(count):
            threads.insert(tx, threads.Thread(id_of(n), "claims", {"team": f"team{n % 4}", "customer": n}))
    for n in range(count):
        letter = f"Dear customer, {' '.join(drawn[300 * n : 300 * (n + 1)])} ref{n}x"
        graph.invoke({"subject": f"Claim {n}", "letter": letter}, {"configurable": {"thread_id": id_of(n)}})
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


def measure(client, process, db, rounds, request):
    """Return the median of a request's CPU time, in milliseconds."""
    times = []
    for round in range(rounds):
        path, expected = request(round)
        before = cpu_seconds(process, db)
        reply = client.get(path)
        times.append(spent_since(before, process, db))
        assert re.search(expected, reply.headers.get("location", reply.text)), (path, reply.text[-2000:])
    return statistics.median(times) * 1000


def spent_since(before, process, db):
    return sum(now - before.get(task, 0) for task, now in cpu_seconds(process, db).items())


def requests_for(count):
    """Return, by name, what makes each round's address and a pattern that its reply must hold."""
    pages, middle = count // 25, count // 2
    return {
        "The list, a page that nobody has seen": lambda n: (
            f"/inbox?page={pages - n}",
            f"Claim {count - 25 * n - 1}<",
        ),
        "The list, refreshing": lambda n: ("/inbox/-/list/pulse", "Claim 24<"),
        "The list, filtered by metadata": lambda n: (f"/inbox?meta=team%3Dteam1&page={n + 2}", "data-row"),
        "A search for a word of one thread": lambda n: (f"/inbox?q=ref{middle + n}x", f"Claim {middle + n}<"),
        "A search for a word of all": lambda n: (f"/inbox?q=customer&page={pages // 4 + n}", f"{count:,}"),
        "Next": lambda n: (f"/inbox/-/next?after={id_of(middle + n)}", id_of(middle + n + 1)),
        "Next, in a search for a word of all": lambda n: (
            f"/inbox/-/next?after={id_of(middle + n)}&list=q%3Ddear",
            id_of(middle + n + 1),
        ),
        "The long thread's review page": lambda n: (f"/inbox/review{n}", "May I go on"),
        "The long thread's timeline": lambda n: (f"/inbox/timeline{n}/steps?page={n + 1}", "It sails daily"),
    }


@contextmanager
def serving(folder, db):
    """Yield a server's process and a client of it."""
    graphs = {name: f"{__file__}:{name}" for name in ("claims", "agent")}
    (config := folder / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
    command = [sys.executable, "-m", "redraft", "serve", str(config), "--db", db, "--port", "0"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            url = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                yield process, client
        finally:
            process.terminate()


def figures(folder, db, rounds):
    """Return the milliseconds of each request, and of indexing a thread, on a filled database."""
    with serving(folder, db) as (process, client):
        before = cpu_seconds(process, db)
        while "data-unindexed" in client.get("/inbox?q=unheard").text:
            time.sleep(5)
        indexing = spent_since(before, process, db) * 1000 / THREADS
        if "://" in db:  # The benchmark's PostgreSQL has no autovacuum, which would do this within a minute.
            with psycopg.connect(db, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
        found = {
            name: measure(client, process, db, rounds, one) for name, one in requests_for(THREADS).items()
        }
    return found | {"Indexing one thread": indexing}


def report(rounds):
    """Return a table of the figures on SQLite and on PostgreSQL."""
    columns = []
    with tempfile.TemporaryDirectory() as folder, temporary_database() as url:
        for db in (f"{folder}/redraft.db", url):
            fill_queue(db, THREADS)
            fill_threads(db, CALLS, rounds)
            columns.append(figures(Path(folder), db, rounds))
    lines = [f"Milliseconds of CPU, with {THREADS:,} waiting threads and one of {CALLS:,} calls.\n"]
    lines += ["| Request | SQLite | PostgreSQL |", "|---|--:|--:|"]
    lines += [f"| {name} | {columns[0][name]:.0f} | {columns[1][name]:.0f} |" for name in columns[0]]
    return "\n".join(lines)
