"""A planner, a researcher, a writer and an editor turn a folder of documents into an article.

The run pauses after the research for a review. The headline is written beside the research, without it.
"""

import operator
import os
import re
from pathlib import Path
from typing import Annotated, TypedDict

from redraft.graph import END, START, StateGraph

SAMPLE_DOCUMENTS = Path(__file__).parent / "documents"
FILLER = {"a", "an", "and", "are", "for", "how", "in", "is", "of", "on", "the", "to", "what"}


class Brief(TypedDict):
    topic: str


class State(Brief):
    mode: str
    plan: list[str]
    research: Annotated[list[str], operator.add]
    headline: str
    draft: Annotated[list[str], operator.add]
    final: str


def words(text):
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.casefold()) if word not in FILLER}


def read_sentences(folder):
    """Return each sentence of the folder's .md and .txt files, with the name of its file."""
    found = []
    for file in sorted(folder.rglob("*")):
        if file.suffix.lower() not in (".md", ".txt") or not file.is_file():
            continue
        try:
            text = re.sub(r"(?m)^#.*", "", file.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise ValueError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        for sentence in re.split(r"(?<=[.!?])\s+|\n\s*\n", text):
            if sentence.strip():
                found.append((" ".join(sentence.split()), file.relative_to(folder).as_posix()))
    if not found:
        raise ValueError(f"There is no text in .md or .txt files under {folder}.")
    return found


def search(sentences, query, limit):
    """Return the sentences that share the most words with the query, each with its source."""
    wanted = words(query)
    ranked = sorted(sentences, key=lambda entry: -len(wanted & words(entry[0])))
    return [f"{text} [{source}]" for text, source in ranked[:limit] if wanted & words(text)]


def lines(text):
    stripped = (re.sub(r"^\s*(?:[-*]|\d+[.)])\s+", "", line).strip() for line in text.splitlines())
    return [line for line in stripped if line]


def build(model=None, documents=SAMPLE_DOCUMENTS, checkpointer=None):
    """`model` is any LangChain chat model. Without one, the agency only quotes its documents."""
    name = model and (getattr(model, "model_name", None) or getattr(model, "model", type(model).__name__))

    def ask(job, material):
        return model.invoke([("system", job), ("human", material)]).text.strip()

    def planner(state: State):
        if not state.get("topic", "").strip():
            raise ValueError('The agency needs a topic, such as {"topic": "The Glimmer ferry: fares"}.')
        if model:
            job = "You are the planner. List up to four search queries for this topic, one on each line."
            return {"mode": f"written by {name}", "plan": lines(ask(job, state["topic"]))[:4]}
        subject, _, aspects = state["topic"].partition(":")
        plan = [f"{subject} {aspect.strip()}".strip() for aspect in re.split(r",| and ", aspects)]
        return {"mode": "extractive: no model, so the article only quotes the documents", "plan": plan}

    def researcher(state: State):
        sentences = read_sentences(Path(documents))
        limit = 3 if model or len(state["plan"]) == 1 else 1
        found = list(dict.fromkeys(hit for query in state["plan"] for hit in search(sentences, query, limit)))
        if model and found:
            job = "You are the researcher. List the facts in these passages, one on each line, with sources."
            found = lines(ask(job, "\n".join([f"Topic: {state['topic']}", *found])))
        return {"research": found or ["The documents say nothing on this topic."]}

    def headliner(state: State):
        if model:
            return {
                "headline": ask("You are the headliner. Write one headline, without figures.", state["topic"])
            }
        return {"headline": state["topic"].partition(":")[0].strip()}

    def writer(state: State):
        notes = "\n".join(state["research"])
        if model:
            return {
                "draft": [ask("You are the writer. Write a short article from these facts alone.", notes)]
            }
        return {"draft": [" ".join(re.sub(r" \[[^\]]*\]$", "", note) for note in notes.splitlines())]}

    def editor(state: State):
        text = "\n\n".join(state["draft"])
        if model:
            text = ask("You are the editor. Tighten this article, and keep every figure.", text)
        else:
            text += "\n\n(Quoted from the documents, without a model.)"
        return {"final": f"# {state['headline']}\n\n{text}"}

    builder = StateGraph(State, input_schema=Brief)
    for node in (planner, researcher, headliner, writer, editor):
        # With the model as its version, a correction reuses nothing that another model wrote.
        builder.add_node(node, version=name)
    builder.add_edge(START, "planner")
    builder.add_edge("planner", "researcher")
    builder.add_edge("planner", "headliner")
    builder.add_edge("researcher", "writer")
    builder.add_edge(["writer", "headliner"], "editor")
    builder.add_edge("editor", END)
    return builder.compile(
        checkpointer, interrupt_before=["writer"], editable=["plan", "research", "headline", "draft", "final"]
    )


def configured_model():
    name, base_url = os.environ.get("AGENCY_MODEL"), os.environ.get("AGENCY_BASE_URL")
    if not name:
        return None
    if ".py:" in name:
        from redraft.compat.loading import load_object

        return load_object(name)
    try:
        from langchain.chat_models import init_chat_model
    except ModuleNotFoundError as error:
        raise RuntimeError('--model needs LangChain. In the clone, run: pip install ".[demo]"') from error

    if not base_url:
        return init_chat_model(name)
    # Not OPENAI_API_KEY, which is meant for another server. A local one takes any key.
    key = os.environ.get("AGENCY_API_KEY", "unused")
    return init_chat_model(
        name.removeprefix("openai:"), model_provider="openai", base_url=base_url, api_key=key
    )


graph = build(configured_model(), os.environ.get("AGENCY_DOCUMENTS", SAMPLE_DOCUMENTS))
