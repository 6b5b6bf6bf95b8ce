"""A NaN is stored as null, and the first release stored some. Every view must bear them."""

from dataclasses import replace
from math import nan

import httpx
import pytest
from browser import drawn
from playwright.sync_api import expect
from prometheus_client import generate_latest
from webbench import first_release_cache, matrices, record, run, serving, write_report

from flowshift.streamer.cli.main import main
from flowshift.streamer.web.metrics import Metrics


def spoiled_run():
    """With a NaN wherever there is a figure."""

    def spoiled(event):
        blocks, nodes = (
            [replace(p, expected=nan) for p in ps] for ps in (event.blocks, event.nodes)
        )
        heat_map = event.heat_map and replace(event.heat_map, expected=[[nan]])
        return replace(event, score=nan, blocks=blocks, nodes=nodes, heat_map=heat_map)

    for detector, result in run("spoiled", matrices(40, 2)):
        events = list(map(spoiled, result.events))
        yield detector, replace(result, score=nan, total=nan, events=events)


@pytest.fixture
def path(tmp_path):
    record(first_release_cache(tmp_path / "store"), spoiled_run())
    return tmp_path / "store"


def test_the_api_the_status_and_the_metrics(path, capsys):
    with serving(path) as url:

        def get(part):
            return httpx.get(f"{url}/api/streams{part}").raise_for_status().json()

        scores = {each["name"]: each["recent_scores"] for each in get("")["items"]}
        assert None not in scores["changed"]
        assert scores["nan"][0] is not None and scores["nan"][-1] is None
        for name in scores:
            for part in (
                "",
                "/scores",
                "/timeline",
                "/timeline?points=3",
                "/incidents?order=size",
                "/segments/open",
            ):
                get(f"/{name}{part}")
            for event in get(f"/{name}/events")["items"]:
                get(f"/{name}/events/{event['id']}")
                get(f"/{name}/incidents/{event['id']}")
        assert main(["status", "--url", url]) == 0
    assert set(scores) <= set(capsys.readouterr().out.split())
    metrics = generate_latest(Metrics(path, 10).registry).decode()
    assert [name for name in scores if f'score{{stream="{name}"}}' in metrics] == ["changed"]


def look_around(page, base, streams):
    for stream in streams:
        page.goto(base)
        page.get_by_role("link", name=stream, exact=True).last.click()
        drawn(page)
        score = page.locator('svg[aria-label="Score"]')
        score.hover()
        assert "NaN" not in page.locator("main").inner_html()
    page.locator(".history .what a").click()
    expect(page.locator("header")).to_contain_text("unknown bits")
    drawn(page)
    page.close()


def test_the_page(page, path):
    with serving(path) as url:
        look_around(page, url, ["nan", "spoiled"])


def test_the_report(page, tmp_path):
    report = write_report(tmp_path / "report.html", "flows.csv", spoiled_run())
    look_around(page, report.as_uri(), ["spoiled"])
