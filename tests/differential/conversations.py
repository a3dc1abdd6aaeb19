"""Random programs with models, tools and subgraphs. One seed gives the same one for any package."""

import json
import operator
from functools import partial
from importlib import import_module
from random import Random
from typing import Annotated

from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from typing_extensions import TypedDict

KINDS = (
    *("model", "quiet model", "returns", "writes", "runnable", "tools", "sends", "task", "question"),
    *("subgraph", "calls a graph", "graph in a tool", "handoff", "agent"),
)
NESTING = KINDS[-5:]


class Echo(BaseChatModel):
    """Says its label and how many messages it was given. With `asks`, it first calls those tools."""

    label: str
    asks: list = []

    @property
    def _llm_type(self):
        return "echo"

    def bind_tools(self, tools, **options):
        return self

    def _reply(self, messages):
        mark = f"{self.label}-{len(messages)}"
        names = [] if messages[-1].type == "tool" and messages[-1].name in self.asks else self.asks
        calls = [{"name": name, "args": {"text": mark}, "id": f"{name}-{mark}"} for name in names]
        return AIMessage(f"{self.label} {len(messages)}", tool_calls=calls)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._reply(messages)
        first, rest = reply.content.split()
        calls = [
            {**call, "args": json.dumps(call["args"]), "index": i} for i, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk(first))
        last = AIMessageChunk(f" {rest}", tool_call_chunks=calls, chunk_position="last")
        yield ChatGenerationChunk(message=last)


class Conversation:
    """`graph` is the compiled program, and `traits` names the kinds of node in it."""

    def __init__(self, package, seed):
        self.types, self.func, self.prebuilt, self.config, self.graphs = (
            import_module(f"{package}.{name}") for name in ("types", "func", "prebuilt", "config", "graph")
        )
        self.random, self.traits, self.outline = Random(seed), set(), []
        self.is_async = self.random.random() < 0.6
        fields = {
            "messages": Annotated[list, self.graphs.add_messages],
            "notes": Annotated[list, operator.add],
        }
        self.schema = TypedDict("Talk", fields, total=False)
        saver = import_module(f"{package}.checkpoint.memory").InMemorySaver()
        self.graph = self.builder("", 0).compile(saver)

    def builder(self, prefix, depth):
        """Return a line of one to three parts. A part is a node, or a few that belong together."""
        builder, last = self.graphs.StateGraph(self.schema), "__start__"
        for letter in "abc"[: self.random.randint(1, 2 if depth else 3)]:
            name = prefix + letter
            kind = self.random.choice([kind for kind in KINDS if depth < 2 or kind not in NESTING])
            self.traits.add(kind)
            self.outline.append(f"{name}: {kind}")
            end = getattr(self, kind.replace(" ", "_"))(builder, name, depth) or name
            if self.random.random() < 0.3:
                self.traits.add("router")
                builder.add_conditional_edges(last, self.router(name), [name])
            else:
                builder.add_edge(last, name)
            last = end
        return builder

    def function(self, name, body):
        """Make a function of a generator that yields each `(runnable, input, config)` that it calls."""

        def sync(state):
            steps, result = body(state), None
            try:
                while True:
                    runnable, *arguments = steps.send(result)
                    result = runnable.invoke(*arguments)
            except StopIteration as stop:
                return stop.value

        async def later(state):
            steps, result = body(state), None
            try:
                while True:
                    runnable, *arguments = steps.send(result)
                    result = await runnable.ainvoke(*arguments)
            except StopIteration as stop:
                return stop.value

        chosen = later if self.is_async else sync
        chosen.__name__ = name
        return chosen

    def router(self, target):
        consults = self.random.random() < 0.4

        def body(state):
            if consults:
                yield Echo(label=f"to_{target}"), state["messages"]
            return target

        return self.function(f"to_{target}", body)

    def talker(self, name, config=None, asks=()):
        def body(state):
            return {"messages": [(yield Echo(label=name, asks=list(asks)), state["messages"], config)]}

        return self.function(name, body)

    def child(self, name, depth):
        return self.builder(name, depth + 1).compile(name=self.random.choice([None, name, f"{name}_graph"]))

    def model(self, builder, name, depth):
        config = self.random.choice([None, {"tags": ["loud"], "metadata": {"voice": name}}])
        builder.add_node(name, self.talker(name, config), metadata=self.random.choice([None, {"own": name}]))

    def quiet_model(self, builder, name, depth):
        builder.add_node(name, self.talker(name, {"tags": ["nostream"]}))

    def returns(self, builder, name, depth):
        style = self.random.choice(["list", "bare", "all", "command", "pair", "dict"])

        def node(state):
            said = AIMessage(f"{name} said")
            messages = {"bare": said, "all": [*state["messages"], said], "pair": [("ai", name)]}
            messages["dict"] = {"role": "ai", "content": name}
            update = {"messages": messages.get(style, [said])}
            return self.types.Command(update=update) if style == "command" else update

        builder.add_node(name, node)

    def writes(self, builder, name, depth):
        def sync(state):
            self.config.get_stream_writer()({"from": name})
            dispatch_custom_event("progress", name)
            return {"notes": [name]}

        async def later(state, writer):
            writer({"from": name})
            await adispatch_custom_event("progress", name)

        builder.add_node(name, later if self.is_async else sync)

    def runnable(self, builder, name, depth):
        pipe = RunnableLambda(operator.itemgetter("messages"), name="pick") | Echo(label=name)

        def body(state):  # As a node itself, a pipe has no run of its own in LangGraph.
            return {"messages": [(yield pipe, state)]}

        builder.add_node(name, RunnableLambda(self.function(f"{name}_runnable", body)))

    def tool(self, name, body):
        function = self.function(name, body)

        def sync(text: str):
            return function(text)

        async def later(text: str):
            return await function(text)

        given = {"coroutine": later} if self.is_async else {"func": sync}
        return StructuredTool.from_function(**given, name=name, description=name)

    def some_tools(self, name):
        def plain(text):
            self.config.get_stream_writer()(f"working on {text}")
            yield from ()
            return text.upper()

        def consulting(text):
            return (yield Echo(label=f"{name}_expert"), text).content

        tools = [self.tool(f"{name}_plain", plain), self.tool(f"{name}_consult", consulting)]
        return self.random.sample(tools, self.random.randint(1, 2))

    def tools(self, builder, name, depth, tools=None):
        tools = tools or self.some_tools(name)
        builder.add_node(name, self.talker(name, asks=[tool.name for tool in tools]))
        builder.add_node(f"{name}_tools", self.prebuilt.ToolNode(tools)).add_edge(name, f"{name}_tools")
        return f"{name}_tools"

    def sends(self, builder, name, depth):
        def spread(state):
            return [self.types.Send(f"{name}_each", {"messages": ["hi"] * count}) for count in (1, 2)]

        builder.add_node(name, lambda state: None).add_node(f"{name}_each", self.talker(f"{name}_each"))
        builder.add_conditional_edges(name, spread)
        return f"{name}_each"

    def task(self, builder, name, depth):
        helper = self.func.task(self.talker(f"{name}_task"))

        def sync(state):
            return helper(state).result()

        async def later(state):
            return await helper(state)

        builder.add_node(name, later if self.is_async else sync)

    def question(self, builder, name, depth):
        builder.add_node(name, lambda state: {"messages": [AIMessage(self.types.interrupt(f"{name}?"))]})

    def subgraph(self, builder, name, depth):
        builder.add_node(name, self.child(name, depth))

    def calls_a_graph(self, builder, name, depth):
        child, is_indirect = self.child(name, depth), self.random.random() < 0.5

        def body(state):
            call = RunnableLambda(self.function("calling", partial(inside, self.config.get_config())))
            return {"messages": (yield call if is_indirect else child, state)["messages"][-1:]}

        def inside(config, state):
            return (yield child, state, config)

        builder.add_node(name, self.function(name, body))

    def graph_in_a_tool(self, builder, name, depth):
        child = self.child(name, depth)

        def body(text):
            return (yield child, {"messages": [text]})["messages"][-1].content

        return self.tools(builder, name, depth, [self.tool(f"{name}_delegate", body)])

    def handoff(self, builder, name, depth):
        def leave(state):
            update = {"messages": [*state["messages"], AIMessage(f"{name} hands over")]}
            return self.types.Command(graph=self.types.Command.PARENT, goto=f"{name}_next", update=update)

        inner = self.graphs.StateGraph(self.schema).add_sequence([self.talker(f"{name}_first"), leave])
        builder.add_node(f"{name}_handoff", inner.add_edge("__start__", f"{name}_first").compile())
        builder.add_node(name, lambda state: None).add_edge(name, f"{name}_handoff")
        builder.add_node(f"{name}_next", self.talker(f"{name}_next"))
        return f"{name}_next"

    def agent(self, builder, name, depth):
        tools = self.some_tools(name)
        model = Echo(label=name, asks=[tool.name for tool in tools])
        builder.add_node(name, self.prebuilt.create_react_agent(model, tools, name=name))
