"""Follows a page of the manual from top to bottom, as a reader would, and checks what it says is printed.

| A block marked | Is |
|---|---|
| `python`, starting `# name.py` or `# Add to name.py` | Saved as that file, or appended to it |
| `python` | Part of one script, run at the last such block. A comment after a `print` is its output |
| `sh` | Run line by line. `redraft serve` goes on in the background until the page ends |
| `console` | The same, with each command after `$ ` and then its output, in which `...` is any text |
"""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"# (Add to )?(\w+\.py)\n")
_SERVER = "127.0.0.1:2024"


def blocks_in(page):
    """Return the language and the text of each block of code."""
    return _BLOCK.findall(page.read_text())


def matches(shown, printed):
    """Say whether an output is as the manual shows it. A line of just `...` stands for any lines, or none."""
    lines = [
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r" *\n"
        for line in shown.splitlines()
    ]
    return re.fullmatch("".join(lines), printed.removesuffix("\n") + "\n") is not None


class Reader(ExitStack):
    """Works in one folder. `addresses` maps those that the manual names to those that are really used."""

    def __init__(self, folder, addresses=()):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.addresses = folder, {_SERVER: f"127.0.0.1:{self.port}", **dict(addresses)}
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("REDRAFT_")}
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "XDG_CONFIG_HOME": str(folder / "settings"),
            "COLUMNS": "140",
            "no_proxy": "127.0.0.1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }

    def follow(self, blocks):
        parts = [text for language, text in blocks if language == "python" and not _FILE.match(text)]
        script = []
        for language, text in blocks:
            for named, real in self.addresses.items():
                text = text.replace(named, real)
            if language == "python" and (file := _FILE.match(text)):
                with (self.folder / file[2]).open("a" if file[1] else "w") as saved:
                    saved.write(text)
            elif language == "python":
                script.append(text)
                if len(script) == len(parts):
                    self._run_script("\n".join(script))
            elif language == "sh":
                for line in text.splitlines():
                    self._type(line)
            elif language == "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                    self._compare(command, shown)
            else:
                raise AssertionError(f"A block marked {language!r} would not be run:\n{text}")

    def _shell(self, command):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, shell=True, cwd=self.folder, env=self.env, **options)

    def _run_script(self, script):
        (self.folder / "page.py").write_text(script)
        printed = self._type("python page.py").splitlines()
        for said in re.findall(r"^ *print\(.*\)  # (.*)$", script, re.MULTILINE):
            assert said in printed, printed
            del printed[: printed.index(said) + 1]

    def _type(self, line):
        if line.startswith("redraft serve"):
            return self._serve(line)
        export = re.fullmatch(r"export (\w+)=\$\((.*)\)", line)
        done = self._shell(export[2] if export else line)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        if export:
            self.env[export[1]] = done.stdout.strip()
        return done.stdout

    def _compare(self, command, shown):
        done = self._shell(command)
        assert matches(shown, done.stdout), (
            f"$ {command}\n{done.stdout}{done.stderr}\nThe manual has:\n{shown}"
        )
        assert not done.stderr, done.stderr

    def _serve(self, line):
        log = self.folder / "server.log"
        with log.open("w") as file:
            options = {"cwd": self.folder, "env": self.env, "stdout": file, "stderr": file}
            server = subprocess.Popen(
                ["sh", "-c", f"exec {line.split('#')[0]} --port {self.port}"], **options
            )
        self.callback(server.wait, 60)
        self.callback(server.send_signal, signal.SIGINT)
        deadline = time.monotonic() + 60
        while server.poll() is None and time.monotonic() < deadline:
            try:
                return self.get("/ok").raise_for_status()
            except httpx.HTTPError:
                time.sleep(0.05)
        raise AssertionError(log.read_text())

    def get(self, path):
        return httpx.get(f"http://127.0.0.1:{self.port}{path}", trust_env=False, timeout=30)
