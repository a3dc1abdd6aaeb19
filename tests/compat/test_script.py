import subprocess
import sys

import pytest

RUNNER = """
import sys
from redraft.compat.script import run_script
sys.exit(run_script(sys.argv[1], sys.argv[2:]))
"""

PROGRAMS = {
    "arguments": "import sys, beside; print(__name__, __file__, sys.argv, beside.NAME, input())",
    "status": "import sys; print('leaving'); sys.exit(3)",
    "no status": "raise SystemExit",
    "exit message": "raise SystemExit('no key')",
    "traceback": "def fail():\n  1 / 0\ntry:\n  fail()\nexcept Exception as e:\n  raise KeyError from e",
    "syntax error": "print('a'",
    "saved on windows": "\ufeffprint('é')\r\n\r\nprint(2)\r\n",
    "annotations": "def f(x: int): ...\nprint(f.__annotations__)",
    "exit handler": "import atexit, pickle\nclass A: ...\natexit.register(lambda: print(pickle.dumps(A())))",
}


def outcome(folder, *command):
    done = subprocess.run(
        [sys.executable, *command], cwd=folder, input="typed", capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_behaves_as_under_python(tmp_path, name):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/beside.py").write_text("NAME = 'beside'")
    (tmp_path / "app/main.py").write_bytes(PROGRAMS[name].encode())
    arguments = ["app/main.py", "--help", "two words"]
    assert outcome(tmp_path, "-c", RUNNER, *arguments) == outcome(tmp_path, *arguments)


def test_a_program_that_imports_langgraph_gets_redraft(tmp_path):
    (tmp_path / "main.py").write_text("from langgraph.types import Send; print(Send.__module__)")
    assert outcome(tmp_path, "-c", RUNNER, "main.py") == (0, "redraft.types\n", "")


def test_ctrl_c_gives_the_shell_s_status_for_it(tmp_path):
    (tmp_path / "main.py").write_text("raise KeyboardInterrupt")
    assert outcome(tmp_path, "-c", RUNNER, "main.py")[0] == 130


@pytest.mark.parametrize("path", ["absent.py", "."])
def test_a_path_that_is_no_file_is_named(tmp_path, path):
    status, _, error = outcome(tmp_path, "-c", RUNNER, path)
    assert status == 2 and tmp_path.name in error and "Traceback" not in error
