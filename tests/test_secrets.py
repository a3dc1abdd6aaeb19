import pytest

from redraft._secrets import holds_credential, is_credential
from redraft.checkpoint.base import empty_checkpoint
from redraft.checkpoint.memory import MemorySaver
from redraft.checkpoint.sqlite import SqliteSaver
from redraft.config import get_config
from tests.review.threads import THREAD, artist, build, researcher

CREDENTIALS = (
    "openai_api_key OPENAI_API_KEY apiKey apiKeys APIKEY x-api-key key accessToken access_tokens accesstoken "
    "token client_secret secretKey db.password PassWord passwd Cookie set-cookie Authorization authorisation "
    "aws_secret_access_key api_key_2 credentials admin_token auth basicAuth minio_token key_for_openai"
)
OTHERS = (
    "max_tokens maxTokens MAX_TOKENS max_output_tokens token_limit summary_max_tokens budget_tokens user_id "
    "sort_key cacheKey auth_mode keyword keyboard tokenizer monkey author secretary model"
)


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_a_credential_is_recognised_in_any_case_or_spelling(name):
    assert is_credential(name)


@pytest.mark.parametrize("name", OTHERS.split())
def test_other_settings_are_no_credentials(name):
    assert not is_credential(name)


@pytest.mark.parametrize(
    ("value", "holds"),
    [
        ("postgresql://app:made-up@db/app", True),
        ("redis://:made-up@cache:6379", True),
        ("host=db password=made-up", True),
        ("Server=db;Pwd=made-up;", True),
        ("postgresql://db/app?password=made-up", True),
        ("postgresql://app@db:5432/app", False),
        ("https://example.com:8443/@ana", False),
        ("Never tell a password", False),
    ],
)
def test_an_address_with_a_password_is_a_credential_under_any_name(value, holds):
    assert holds_credential("database", value) is holds


SETTINGS = {"thread_id": "t", "openai_api_key": "made-up-secret", "user_id": "u1", "max_tokens": 5}
SETTINGS["database"] = "postgresql://app:made-up-secret@db/app"


def test_a_credential_reaches_the_nodes_and_not_the_database(tmp_path):
    keys = []
    inner = build(
        ("use", lambda state: keys.append(get_config()["configurable"]["openai_api_key"]))
    ).compile()
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        graph = build(("inner", inner)).compile(saver)
        config = {"configurable": SETTINGS, "metadata": {"Authorization": "made-up-secret"}}
        assert "made-up-secret" not in repr(graph.get_state(config))
        graph.invoke({}, config)
        graph.update_state(config, {"amount": 1})
        graph.correct_step(config, "inner|use", {"amount": 2}, by="ana")
        assert list(graph.get_state_history(THREAD, filter={"user_id": "u1", "max_tokens": 5}))
    assert keys == ["made-up-secret"]
    assert not any(b"made-up-secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_saver_of_langgraphs_stores_no_credential_either():
    from langgraph.checkpoint.memory import InMemorySaver

    graph = build(researcher).compile(saver := InMemorySaver())
    graph.invoke({}, {"configurable": SETTINGS})
    assert "made-up-secret" not in repr(saver.storage)
    shown = graph.get_state(THREAD).metadata
    assert shown.pop("database") is None
    assert shown.keys() == {"source", "step", "parents", "user_id", "max_tokens"}


def test_a_credential_that_was_stored_is_not_shown_and_cannot_be_filtered_by(saver):
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    saver.put(config, empty_checkpoint(), {"source": "input", "step": -1, "api_key": "made-up-secret"}, {})
    graph = build(researcher).compile(saver)
    assert "made-up-secret" not in repr((graph.get_state(THREAD), list(graph.get_state_history(THREAD))))
    assert list(graph.get_state_history(THREAD, filter={"api_key": "made-up-secret"})) == []


def test_a_new_credential_is_no_reason_to_run_a_step_again():
    graph = build(researcher, artist).compile(MemorySaver())
    graph.invoke({"topic": "tides"}, {"configurable": SETTINGS})
    graph.correct_step(THREAD, "researcher", {"research": "9 m"}, by="ana")
    graph.invoke(None, {"configurable": SETTINGS | {"openai_api_key": "rotated"}})
    assert [step.origin for step in graph.get_steps(THREAD)] == ["corrected", "reused"]
