"""One package in a process of its own, running trials as it is asked to."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path
from typing import Any

from benchmarks.cases import CASES
from benchmarks.workloads import Trial


class Worker:
    def __init__(self, package: str) -> None:
        quiet = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-m", "benchmarks.worker", package]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | quiet)

    def run(self, case: str, size: int, *, memory: bool = False) -> dict[str, float]:
        print(json.dumps([case, size, memory]), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise SystemExit(f"The workload {case} failed")
        return json.loads(reply)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *error: Any) -> None:
        self.process.communicate()


def trial(package: str, case: str, size: int, memory: bool = False) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        run = Trial(package, Path(folder), CASES[case].durability)
        gc.collect()
        if memory:
            tracemalloc.start()
        CASES[case].workload(run, size)
        if memory:
            run.figures["peak_bytes"] = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return run.figures


if __name__ == "__main__":
    if sys.argv[1] == "redraft":
        from redraft import compat

        compat.install()  # For LangChain's agent.
    for line in sys.stdin:
        print(json.dumps(trial(sys.argv[1], *json.loads(line))), flush=True)
