"""`python -m examples.inbox`: the review inbox, with one thread waiting and two that went wrong."""

import asyncio
import tempfile
import threading
import webbrowser
from pathlib import Path

import click

from examples.agency.graph import build as build_agency
from examples.support.graph import build as build_support
from examples.support.shop import REQUEST
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.server import Config, create_app
from redraft.server.bodies import ThreadPatch
from redraft.server.http.process import listen, serve
from redraft.server.identity import LOCAL

STORY = """
  Waiting   An article on the timetable and fares has paused after its research. Edit it, or approve it.
  Finished  An article says that the ferry carries 120 passengers. Since its refit, it carries 180.
            Open it, choose "Correct a step", pick the Researcher, and change the figure.
            After "Confirm and run" it pauses before the Writer, since the research has changed.
            Choose "Approve and continue" to see the article before and after.
  Finished  A support agent refunded 120 euros for a kettle that was sold for 180. Its subagent had looked up
            an old price. Open it, select "120" in the answer, and choose "Where did this come from?"
            Type the right price, and choose "Confirm and run".
            The subagent's other work is reused, and the second refund waits for your decision.
            Refunds and mails go to {outbox}

Press Ctrl+C to stop. The demo's threads are not kept."""


GRAPH_OF = {"wrong-figure": "agency", "waiting": "agency", "wrong-price": "support"}


def thread(name):
    return {"configurable": {"thread_id": name}}


def write_threads(db, outbox):
    with SqliteSaver.from_conn_string(db) as saver:
        build_support(outbox=outbox, checkpointer=saver).invoke({"messages": REQUEST}, thread("wrong-price"))
        agency = build_agency(checkpointer=saver)
        agency.invoke({"topic": "The Glimmer ferry: passengers, timetable and fares"}, thread("wrong-figure"))
        agency.invoke(None, thread("wrong-figure"), by="sam", reason="in a hurry")
        agency.invoke({"topic": "The Glimmer ferry: timetable and fares"}, thread("waiting"))


async def name_graphs(service):
    """A server with several graphs must be told which one wrote a thread that it did not run itself."""
    async with service.running():
        for name, graph in GRAPH_OF.items():
            await service.threads.update(LOCAL, name, ThreadPatch(metadata={"graph_id": graph}))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the inbox.")
def main(port, browser):
    """Serve the agency and the support desk on this machine, and open their inbox."""
    try:
        listener = listen("127.0.0.1", port)
    except OSError as error:
        raise click.ClickException(f"Cannot listen on port {port}: {error.strerror}.") from None
    with tempfile.TemporaryDirectory() as folder:
        db, outbox = str(Path(folder) / "demo.db"), str(Path(folder) / "outbox.jsonl")
        write_threads(db, outbox)
        config = Config({"agency": build_agency(), "support": build_support(outbox=outbox)})
        asyncio.run(name_graphs(create_app(config, db).service))
        app = create_app(config, db, trust_loopback=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/inbox"

        def announce():
            click.echo(f"The inbox is at {url}\n{STORY.format(outbox=outbox)}")
            if browser:  # A terminal's browser does not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

        serve(app, listener, announce)


if __name__ == "__main__":
    main()
