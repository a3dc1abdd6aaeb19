import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_a_deep_agent_and_a_supervisor_have_the_events_and_messages_that_they_have_on_langgraph():
    commands = [["-m", "redraft", "exec", HERE / "libraries.py"], ["-m", "tests.differential.libraries"]]
    running = [
        subprocess.Popen([sys.executable, *command], cwd=HERE.parents[1], stdout=subprocess.PIPE, text=True)
        for command in commands
    ]

    ours, theirs = (json.loads(process.communicate(timeout=120)[0]) for process in running)

    assert ours == theirs
    assert [heard["last"] for heard in ours.values()] == ["All set", "All set"]
