import pytest

from tests.support.desk import Desk
from tests.support.server import APP, Server, until


@pytest.fixture(scope="package")
def sqlite_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="package")
def postgres_server(tmp_path_factory, postgres_cluster):
    with Server(tmp_path_factory.mktemp("server"), postgres_cluster.create_database()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def paused(client, thread):
    """A refund that waits for its approval."""
    client.runs.wait(thread, "refund", input={"topic": "tea"})
    return thread


@pytest.fixture
def ana(server, thread):
    return Desk(server, thread, "ana", "reviewer")


class Gate:
    """Holds the nodes of the served graphs, and tells which were called."""

    def __init__(self, folder):
        self.folder = folder
        self.input = {"gate": str(folder), "log": ["input"]}
        folder.mkdir()
        (folder / "calls").touch()

    def shut(self, name):
        (self.folder / name).touch()

    def open(self, name):
        (self.folder / name).unlink()

    @property
    def calls(self):
        return (self.folder / "calls").read_text().split()

    def reached(self, name, times=1):
        until(lambda: self.calls.count(name) >= times)


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    yield gate
    for name in ("first", "second", "third", "between"):
        (gate.folder / name).unlink(missing_ok=True)


@pytest.fixture(scope="package")
def project(tmp_path_factory):
    """A server of a project with factories and an app of its own, which a front end's origin may call."""
    options = ("--allow-origin", "http://localhost:3000/")
    with Server(tmp_path_factory.mktemp("project"), None, *options, target=APP.parent / "project") as server:
        server.reviewer = {"x-api-key": server.token("ana", "reviewer")}
        yield server


@pytest.fixture
def sdk(project):
    with project.client() as client:
        yield client
