"""Runs LangGraph's conformance suite on the saver at a location, and prints each capability's failures."""

import asyncio
import json
import sys

from redraft import compat
from redraft.checkpoint.memory import InMemorySaver
from redraft.checkpoint.urls import open_saver

compat.install()

from langgraph.checkpoint.conformance import checkpointer_test, validate  # noqa: E402


@checkpointer_test(name="Redraft")
async def saver():
    async with open_saver(sys.argv[1]) if sys.argv[1] else InMemorySaver() as opened:
        yield opened


results = asyncio.run(validate(saver)).results
print(json.dumps({name: [result.tests_passed, result.failures] for name, result in results.items()}))
