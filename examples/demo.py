"""The story of a wrong figure and its correction, told with the real commands."""

import json
import os
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

import click

AGENCY = Path(os.path.relpath(Path(__file__).parent / "agency"))
TOPIC = "The Glimmer ferry: passengers, timetable and fares"
WRONG, RIGHT = "120", "180"
IS_WATCHED = sys.stdin.isatty() and sys.stdout.isatty()
REDRAFT = [sys.executable, "-m", "redraft"]
# The story is about the sample documents, whatever the shell has set for the agency.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("AGENCY_")}


def tell(text):
    click.secho(f"\n{click.wrap_text(text, 100)}", bold=True, fg="magenta")


def redraft(*arguments):
    click.secho(f"\n$ {shlex.join(['redraft', *arguments])}", bold=True)
    if IS_WATCHED:
        click.prompt("Press Enter to run it", default="", show_default=False, prompt_suffix="")
    if status := subprocess.run([*REDRAFT, *arguments], env=ENVIRONMENT).returncode:
        sys.exit(status)


@click.command()
def main():
    thread = f"demo-{secrets.token_hex(2)}"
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
    click.echo(f"\nThe thread is kept. Try: {Path(sys.executable).with_name('redraft')} steps {thread}")


if __name__ == "__main__":
    main()
