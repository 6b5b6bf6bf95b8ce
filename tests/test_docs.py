"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

from flowshift.streamer.settings import load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = [path for part in ("core", "streamer") for path in sorted((ROOT / part).rglob("*.py"))]


def examples(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run(code):
    exec(code, {})


@pytest.mark.parametrize("code", examples("toml"))
def test_settings_examples_load(code, tmp_path):
    (tmp_path / "example.toml").write_text(code)
    load_settings(tmp_path / "example.toml")


@pytest.mark.parametrize(
    "path", [p for p in SOURCES if ">>> " in p.read_text()], ids=lambda p: p.name
)
def test_docstring_examples_run(path):
    name = ".".join(["flowshift", *path.relative_to(ROOT).with_suffix("").parts])
    outcome = doctest.testmod(import_module(name.removesuffix(".__init__")))
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
