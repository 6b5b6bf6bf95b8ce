from contextlib import ExitStack

import pytest
from daemons import Site


@pytest.fixture
def new_site(kafka, name, tmp_path):
    with ExitStack() as stack:
        yield lambda address=kafka, **options: stack.enter_context(
            Site(address, name, tmp_path, **options)
        )


@pytest.fixture
def site(new_site):
    return new_site()
