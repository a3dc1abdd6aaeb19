import pytest

from redraft._secrets import is_credential

CREDENTIALS = (
    "openai_api_key OPENAI_API_KEY apiKey apiKeys APIKEY x-api-key key accessToken access_tokens accesstoken "
    "token client_secret secretKey db.password PassWord passwd Cookie set-cookie Authorization authorisation "
    "aws_secret_access_key api_key_2 credentials admin_token minio_token key_for_openai"
)
OTHERS = (
    "max_tokens maxTokens MAX_TOKENS max_output_tokens token_limit summary_max_tokens budget_tokens user_id "
    "keyword keyboard tokenizer monkey author secretary model"
)


@pytest.mark.parametrize("name", CREDENTIALS.split())
def test_a_credential_is_recognised_in_any_case_or_spelling(name):
    assert is_credential(name)


@pytest.mark.parametrize("name", OTHERS.split())
def test_other_settings_are_no_credentials(name):
    assert not is_credential(name)
