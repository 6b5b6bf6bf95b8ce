from types import SimpleNamespace

import httpx
import pytest
from programs import require
from webbench import AWKWARD_STREAM, awkward_run, edit_status, matrices, record, run, serving


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A store with a stream in each state, and the results that went into it. Read-only."""
    path = tmp_path_factory.mktemp("web") / "store.sqlite"
    results = {
        AWKWARD_STREAM: record(path, awkward_run()),
        "changed": record(path, run("changed", matrices(40, 6))),
        "burst": record(path, run("burst", matrices(40, 2, 20))),
        "new": record(path, run("new", matrices(3), periods=[7, 8, 9])),
        "quiet": record(path, run("quiet", matrices(40))),
    }
    edit_status(path, "quiet", updated_at=1_700_000_000.0)
    edit_status(path, "broken", error="the saved state is damaged")
    return SimpleNamespace(path=path, results=results)


@pytest.fixture(scope="session")
def address(recorded):
    with serving(recorded.path) as url:
        yield url


@pytest.fixture(scope="session")
def api(address):
    with httpx.Client(base_url=f"{address}/api", timeout=120) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    from browser import PROGRAMS, chromium

    with chromium(require(*PROGRAMS)) as running:
        yield running


@pytest.fixture
def page(browser):
    """A tab. The test fails if anything is left in `page.problems`."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.problems = problems = []
    own = ("http://127.0.0.1:", "file:", "data:")
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: (problems.append("a dialog opened"), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
    yield page
    context.close()
    assert problems == []
