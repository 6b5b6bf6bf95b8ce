import pytest
from receivers import Hook


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook
