"""`python -m examples.agency.inbox`: the review inbox, with one thread waiting and one that went wrong."""

import tempfile
import threading
import webbrowser
from pathlib import Path

import click

from examples.agency.graph import build
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.server import Config, create_app
from redraft.server.http.process import listen, serve

STORY = """
  Waiting   An article on the timetable and fares has paused after its research. Edit it, or approve it.
  Finished  An article says that the ferry carries 120 passengers. Since its refit, it carries 180.
            Open it, choose "Correct a step", pick the Researcher, and change the figure.
            After "Confirm and run" it pauses before the Writer, since the research has changed.
            Choose "Approve and continue" to see the article before and after.

Press Ctrl+C to stop. The demo's threads are not kept."""


def write_articles(db):
    with SqliteSaver.from_conn_string(db) as saver:
        graph = build(checkpointer=saver)
        wrong = {"configurable": {"thread_id": "wrong-figure"}}
        graph.invoke({"topic": "The Glimmer ferry: passengers, timetable and fares"}, wrong)
        graph.invoke(None, wrong, by="sam", reason="in a hurry")
        waiting = {"configurable": {"thread_id": "waiting"}}
        graph.invoke({"topic": "The Glimmer ferry: timetable and fares"}, waiting)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the inbox.")
def main(port, browser):
    """Serve the agency on this machine, and open its inbox."""
    try:
        listener = listen("127.0.0.1", port)
    except OSError as error:
        raise click.ClickException(f"Cannot listen on port {port}: {error.strerror}.") from None
    with tempfile.TemporaryDirectory() as folder:
        db = str(Path(folder) / "demo.db")
        write_articles(db)
        app = create_app(Config({"agency": build()}), db, trust_loopback=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/inbox"
        click.echo(f"The inbox is at {url}\n{STORY}")
        if browser:  # A terminal's browser does not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        serve(app, listener)


if __name__ == "__main__":
    main()
