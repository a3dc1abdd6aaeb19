import pytest

from tests.support.providers import Provider


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture(params=["openai", "anthropic"])
def client(request):
    """Gives a provider's model through each of the real clients."""
    return lambda provider, **settings: getattr(provider, request.param)(**settings)
