"""Generate queries, search, synthesize, critique and judge, for at most three rounds.

A person approves each search, and may edit its queries first. The run's log is saved in research-logs/.
"""

import operator
import re
from pathlib import Path
from typing import Annotated, TypedDict
from urllib.parse import quote

from redraft.func import task
from redraft.graph import END, START, StateGraph

MAX_ROUNDS = 3
FILLER = {"and", "are", "did", "does", "for", "how", "the", "their", "they", "what", "when", "where", "who"}


def without_repeats(known, new):
    return list(dict.fromkeys([*known, *new]))


class Question(TypedDict):
    question: str


class State(Question):
    queries: list[str]
    findings: Annotated[list[str], without_repeats]
    answer: str
    critique: str
    sufficient: bool
    rounds: int
    log: Annotated[list[str], operator.add]
    log_file: str


def keywords(text):
    found = re.findall(r"\w{3,}", text.casefold())
    return list(dict.fromkeys(word for word in found if word not in FILLER))


def search_notes(query):
    """Search a few fictional notes. Replace it with a search of your own."""
    notes = Path(__file__).with_name("notes.txt").read_text(encoding="utf-8-sig").splitlines()
    return [note for note in notes if set(keywords(query)) & set(keywords(note))][:2]


def is_sufficient(verdict):
    """Only the word itself counts: "insufficient" and "not sufficient" both contain it."""
    return re.match(r"\W*(?:verdict\W+)?sufficient[*_\"']*\s*(?:[.!]|$)", verdict, re.IGNORECASE) is not None


@task
def save(file, text):
    """As a task, this is recorded, so a replay does not write the file."""
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text, encoding="utf-8")


def build(model=None, search=search_notes, logs="research-logs", checkpointer=None):
    """`model` is any LangChain chat model. Without one, each step works on keywords."""

    def ask(job, *material):
        return model.invoke([("system", job), ("human", "\n".join(material))]).text.strip()

    def uncovered(question, text):
        return [word for word in keywords(question) if word not in keywords(text)]

    def begin(state: State):
        return {"rounds": 0, "critique": "", "log": [f"Question: {state['question']}"]}

    def generate(state: State):
        if model:
            job = "Write up to three search queries, one on each line, that close the gaps."
            queries = [q for q in ask(job, state["question"], state["critique"]).splitlines() if q.strip()]
        else:
            queries = uncovered(state["question"], " ".join(state["findings"]))[: state["rounds"] + 1]
        return {"queries": queries[:3], "rounds": state["rounds"] + 1}

    def run_search(state: State):
        found = [note for query in state["queries"] for note in search(query)]
        return {"findings": found, "log": [f"Round {state['rounds']}: searched {state['queries']}"]}

    def synthesize(state: State):
        if model:
            return {"answer": ask("Answer from these findings alone.", state["question"], *state["findings"])}
        return {"answer": " ".join(state["findings"])}

    def critique(state: State):
        if model:
            text = ask("Say what this answer leaves open.", state["question"], state["answer"])
        else:
            gaps = uncovered(state["question"], state["answer"])
            text = f"Nothing yet on: {', '.join(gaps)}." if gaps else "No gaps."
        return {"critique": text, "log": [f"Critique: {text}"]}

    def judge(state: State):
        if model:
            job = "Reply with one word, sufficient or insufficient."
            verdict = ask(job, state["question"], state["answer"], state["critique"])
        else:
            verdict = "insufficient" if uncovered(state["question"], state["answer"]) else "sufficient"
        return {"sufficient": is_sufficient(verdict), "log": [f"Verdict: {verdict}"]}

    def after_judging(state: State):
        return "save_log" if state["sufficient"] or state["rounds"] >= MAX_ROUNDS else "generate"

    def save_log(state: State, config):
        file = Path(logs, quote(str(config["configurable"].get("thread_id", "run")), safe="") + ".txt")
        save(str(file), "\n".join([*state["log"], f"Answer: {state['answer']}", ""])).result()
        return {"log_file": str(file)}

    builder = StateGraph(State, input_schema=Question)
    builder.add_sequence([begin, generate, ("search", run_search), synthesize, critique, judge])
    builder.add_node(save_log, rerun="always")
    builder.add_edge(START, "begin")
    builder.add_conditional_edges("judge", after_judging, ["generate", "save_log"])
    builder.add_edge("save_log", END)
    return builder.compile(
        checkpointer, interrupt_before=["search"], editable=["queries", "findings", "answer"]
    )


graph = build()
