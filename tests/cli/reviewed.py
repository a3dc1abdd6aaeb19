"""An agent whose payments a person approves. It needs the `langgraph` alias, and so a process of its own."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Payer(BaseChatModel):
    """Asks for the price, pays it, and repeats the tool's answer."""

    _llm_type = "payer"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, **kwargs):
        last = messages[-1]
        if last.type == "human":
            reply = AIMessage("", tool_calls=[{"name": "price", "args": {}, "id": "1"}])
        elif last.name == "price":
            args = {"amount": int(last.text.split()[-1]), "note": "tea"}
            reply = AIMessage("", tool_calls=[{"name": "pay", "args": args, "id": "2"}])
        else:
            reply = AIMessage(last.text)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def price() -> str:
    """Return the price."""
    return "It costs 120"


def pay(amount: int, note: str) -> str:
    """Pay."""
    with open("calls.txt", "a") as file:
        print(f"paid-{amount}", file=file)
    return f"Paid {amount}"


review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
graph = create_agent(Payer(), [price, pay], middleware=[review])
