"""The manual's examples run and print what it says, its links lead somewhere, and the API is documented."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from redraft.graph import StateGraph
from redraft.pregel import Pregel
from redraft.pregel.reviewing import Reviewable
from tests.support.providers import Provider
from tests.support.reader import Reader, blocks_in, matches

ROOT = Path(__file__).parent.parent
README, DOCS = ROOT / "README.md", ROOT / "docs"
GUIDES = sorted((DOCS / "guides").glob("*.md"))
REFERENCE = [page for page in sorted(DOCS.glob("*.md")) if page.name not in ("README.md", "tutorial.md")]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples" / "README.md", *sorted(DOCS.rglob("*.md"))]


def examples_in(page):
    return [text for language, text in blocks_in(page) if language == "python"]


def name_of(page):
    return str(page.relative_to(ROOT))


def test_the_readme_can_be_followed(tmp_path):
    (_, commands), *examples = blocks_in(README)
    for command in commands.splitlines():  # These install, and `make test` would run this test again.
        subprocess.run(
            f"MAKEFLAGS=--dry-run {command}", shell=True, cwd=ROOT, check=True, capture_output=True
        )
    with Reader(tmp_path) as reader:
        reader.follow(examples)


def test_the_tutorial_can_be_followed(tmp_path):
    provider = Provider(lambda request: "So sorry.")
    with Reader(
        tmp_path, {"http://127.0.0.1:8080": provider.address[0], '"local"': repr(provider.name)}
    ) as reader:
        reader.follow(blocks_in(DOCS / "tutorial.md"))
        assert "Refund 120 euros" in reader.get("/inbox").text
        assert "Paid 215 euros" in reader.get("/inbox/bo").text
    assert provider.prompts == ["Apologise in one sentence for a broken tray."]


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_can_be_followed(page, tmp_path):
    with Reader(tmp_path) as reader:
        reader.follow(blocks_in(page))


@pytest.mark.parametrize("page", [page for page in REFERENCE if examples_in(page)], ids=name_of)
def test_a_reference_pages_python_runs_in_order(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(examples_in(page)))

    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120)

    assert done.returncode == 0, done.stderr


def test_an_output_that_differs_from_the_manuals_is_noticed():
    assert matches("...\npaid ... euros\n...\n", "Done.\npaid 20 euros\n")
    assert not matches("paid ... euros\n", "Done.\npaid 20 euros\n")
    assert not matches("...\npaid 20 euros\n", "paid 200 euros\n")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w/-]+\.md)", (DOCS / "README.md").read_text()))

    assert listed == {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")} - {"README.md"}


def test_the_api_reference_is_built_from_the_docstrings(tmp_path):
    subprocess.run([sys.executable, DOCS / "build_api.py", tmp_path], check=True, timeout=120)

    assert "redraft/pregel/reviewing.html" in (tmp_path / "index.html").read_text()
    assert "<strong>read_only:</strong>" in (tmp_path / "redraft" / "graph.html").read_text()
    assert 'id="AuditEntry.changes"' in (tmp_path / "redraft" / "review.html").read_text()


@pytest.mark.parametrize(
    ("page", "base"),
    [(DOCS / "architecture.md", "src/redraft"), (ROOT / "CONTRIBUTING.md", ".")],
    ids=["architecture", "contributing"],
)
def test_the_files_that_a_contributor_is_sent_to_exist(page, base):
    named = set(re.findall(r"`(?!src/redraft/`|build/)(\w+/[\w/.]*)`", page.read_text()))

    assert len(named) > 10 and [name for name in named if not (ROOT / base / name).exists()] == []


RUNNING = ("invoke", "stream", "get_state", "get_state_history", "update_state", "with_effects")
BUILDING = ("add_node", "add_edge", "add_conditional_edges", "add_sequence", "compile")
METHODS = [
    *(getattr(Pregel, name) for name in RUNNING),
    *(getattr(StateGraph, name) for name in BUILDING),
    *(getattr(Reviewable, name) for name in vars(Reviewable) if hasattr(Reviewable, f"a{name}")),
]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.__name__)
def test_a_main_method_documents_its_arguments_result_and_errors(method):
    text = inspect.getdoc(method)
    arguments = re.findall(r"^    \**(\w+):", re.search(r"^Args:\n(.*?)\n\n", text, re.M | re.S)[1], re.M)

    assert arguments == [
        name for name in inspect.signature(method).parameters if name not in ("self", "older")
    ]
    assert re.search(r"^(Returns|Yields):", text, re.MULTILINE) and "\nRaises:" in text
