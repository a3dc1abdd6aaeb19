"""The stories of a wrong figure and a wrong price, and of their correction, told with the real commands."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import click

AGENCY = Path(os.path.relpath(Path(__file__).parent / "agency"))
SUPPORT = Path(os.path.relpath(Path(__file__).parent / "support"))
TOPIC = "The Glimmer ferry: passengers, timetable and fares"
REQUEST = "My kettle from order A-17 arrived broken. Please refund it."
WRONG, RIGHT = "120", "180"
IS_WATCHED = sys.stdin.isatty() and sys.stdout.isatty()
REDRAFT = [sys.executable, "-m", "redraft"]
# The stories are about the sample data, whatever the shell has set for the examples.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("AGENCY_", "SUPPORT_"))
}


def tell(text):
    click.secho(f"\n{click.wrap_text(text, 100)}", bold=True, fg="magenta")


def redraft(*arguments):
    click.secho(f"\n$ {shlex.join(['redraft', *arguments])}", bold=True)
    if IS_WATCHED:
        click.prompt("Press Enter to run it", default="", show_default=False, prompt_suffix="")
    if status := subprocess.run([*REDRAFT, *arguments], env=ENVIRONMENT).returncode:
        sys.exit(status)


def agency(thread):
    tell("1. An agency writes an article from a folder of fictional documents. It pauses after the research.")
    topic = json.dumps({"topic": TOPIC})
    redraft("run", f"{AGENCY / 'graph.py'}:graph", "--input", topic, "--thread", thread, "--no-prompt")

    tell("2. Sam is in a hurry, and approves.")
    redraft("resume", thread, "--by", "sam")

    tell(f"3. The article says {WRONG} passengers, from an old brochure. Ana has seen the shipyard's notice:")
    click.echo("\n" + (AGENCY / "documents" / "refit-notice.md").read_text(encoding="utf-8").strip())
    tell("She corrects the research. Sam's approval does not cover new facts, so the review comes again.")
    correction = ["researcher", "--replace", WRONG, RIGHT, "--by", "ana", "--reason", "refitted this spring"]
    redraft("correct", thread, *correction, *([] if IS_WATCHED else ["--yes"]))
    if not IS_WATCHED:
        redraft("resume", thread, "--by", "ana")

    tell("4. The audit keeps who did what.")
    redraft("audit", thread)

    state = json.loads(subprocess.check_output([*REDRAFT, "show", thread, "--json"], env=ENVIRONMENT))
    tell("5. The research and the draft accumulate with operator.add. This is what they hold now:")
    for field in ("research", "draft", "final"):
        text = json.dumps(state["values"].get(field))
        click.echo(f"  {field:<8}  {RIGHT}: {text.count(RIGHT)}  {WRONG}: {text.count(WRONG)}")


def support(thread, outbox):
    ENVIRONMENT["SUPPORT_OUTBOX"] = str(outbox)
    tell("1. A support agent has a subagent look up an order. It refunds the order and mails the customer.")
    redraft(
        "run",
        f"{SUPPORT / 'graph.py'}:graph",
        "--input",
        json.dumps({"messages": REQUEST}),
        "--thread",
        thread,
    )

    tell("2. Every model and tool call is on record, the subagent's too.")
    redraft("calls", thread)

    tell(
        f"3. The kettle was sold for {RIGHT} euros, not {WRONG}. Ana corrects the result that the price came "
        "from. The subagent's other work is reused, and the second refund waits for her decision. She allows "
        "the new mail in advance."
    )
    correction = [
        "--replace",
        WRONG,
        RIGHT,
        "--allow",
        "send_email",
        "--by",
        "ana",
        "--reason",
        "old price list",
    ]
    redraft("correct", thread, *correction, *([] if IS_WATCHED else ["--yes"]))
    if not IS_WATCHED:
        redraft("resume", thread, "--answer", "rerun", "--by", "ana")

    tell("4. No correction takes a payment back. The effects say what was done, and what is superseded.")
    redraft("effects", thread)
    tell("5. This is what the shop's tools really did:")
    for line in outbox.read_text(encoding="utf-8").splitlines():
        click.echo(f"  {line}")


@click.command()
@click.argument("story", type=click.Choice(["agency", "support"]), required=False)
def main(story):
    """Tell both stories, or the one named."""
    threads = {
        name: f"{name}-{secrets.token_hex(2)}" for name in ("agency", "support") if story in (None, name)
    }
    if "agency" in threads:
        tell("THE AGENCY: correcting a step")
        agency(threads["agency"])
    if "support" in threads:
        tell("THE SUPPORT DESK: correcting a call")
        with tempfile.TemporaryDirectory() as folder:
            support(threads["support"], Path(folder) / "outbox.jsonl")
    click.echo("\nThe threads are kept. Try:")
    for thread in threads.values():
        click.echo(f"  {Path(sys.executable).with_name('redraft')} steps {thread}")


if __name__ == "__main__":
    main()
