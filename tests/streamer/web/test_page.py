"""The page and the report, in a real browser."""

from datetime import datetime, timedelta, timezone
from itertools import islice

import numpy as np
import pytest
from browser import chart, drag, drawn, fits_the_screen, follow
from playwright.sync_api import expect
from scipy import sparse
from webbench import (
    AWKWARD_NODES,
    AWKWARD_STREAM,
    TOKEN,
    awkward_run,
    edit_status,
    events_of,
    failing_model,
    first_change,
    growing_run,
    matrices,
    record,
    run,
    serving,
    write_report,
)

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.web.links import event_link, stream_link
from flowshift.streamer.web.report import Report


def cell_colours(heat_map):
    return heat_map.locator('[aria-label="geo"] path').evaluate_all(
        """shades => shades.flatMap(shade =>
            shade.getAttribute("d").match(/M/g).map(() => d3.rgb(shade.getAttribute("fill"))))"""
    )


@pytest.fixture(scope="module")
def report_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return write_report(
        path, "</title><b>flows.csv", awkward_run(), run("burst", matrices(40, 2, 20))
    )


@pytest.fixture(params=["page", "report"])
def visit(request, page):
    """Opens a link's view on the daemon's page, or in a report with the network off."""
    if request.param == "page":
        base = request.getfixturevalue("address") + "/"
    else:
        base = request.getfixturevalue("report_file").as_uri()
        page.context.set_offline(True)

    def go(link):
        page.goto(base + link.removeprefix("/"))
        drawn(page)

    return go


def test_from_an_alerts_link_to_its_heat_map_and_communities(page, visit, recorded):
    change = first_change(recorded.results[AWKWARD_STREAM])
    visit(event_link("", AWKWARD_STREAM, change.id))
    expect(page.locator("h1")).to_contain_text(change.summary)
    expect(page.locator("#trail")).to_contain_text(AWKWARD_STREAM)
    for label in ("Expected", "Observed"):
        assert len(cell_colours(chart(page, label))) == 400
    ratio = chart(page, "Observed against expected")
    fills = cell_colours(ratio)
    assert sum(fill["r"] > fill["b"] + 80 for fill in fills) == 25  # the block, in red
    assert "福島県" in ratio.locator("text").all_text_contents()
    assert set(AWKWARD_NODES) <= set(page.locator(".blocks bdi").all_text_contents())

    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")

    follow(page, page.get_by_text("see its communities"))
    assert chart(page, "Communities").locator("circle").count() >= 20
    assert "n19" in chart(page, "Communities").locator("text").all_text_contents()
    expect(chart(page, "Communities before and after")).to_contain_text("Segment 1")
    assert set(AWKWARD_NODES) <= set(page.locator(".blocks bdi").all_text_contents())
    assert page.locator("body img, body b, main script").count() == 0
    assert fits_the_screen(page)

    page.go_back()
    expect(page.locator("h1")).to_contain_text(change.summary)


def test_from_the_overview_to_a_burst(page, visit):
    visit("/")
    page.get_by_label("Find").fill("BUR")
    expect(page.locator(".streams tbody tr")).to_have_count(1)
    follow(page, page.get_by_role("link", name="burst"))
    strip = chart(page, "Segments and incidents")
    assert strip.locator("text").all_text_contents() == ["segment 1", "2", "segment 1"]

    drag(page, "Score", 0.55, 0.8)
    expect(strip).to_contain_text("segment 2")  # zoomed in, there is room for the word
    page.get_by_text("Zoom out").click()
    expect(strip).not_to_contain_text("segment 2")

    follow(page, page.locator(".history .what a"))
    expect(page.locator(".state")).to_contain_text("Went back after 2 days")


def test_from_an_alert_to_its_escalation_and_back(page, tmp_path):
    first = first_change(record(tmp_path / "store", growing_run("s")))
    with serving(tmp_path / "store") as url:
        page.goto(event_link(url, "s", first.id))
        follow(page, page.locator(".story li:has(.grew) a"))
        follow(page, page.get_by_role("link", name=first.summary))
        assert page.url == event_link(url, "s", first.id)
        page.close()


def test_a_volume_event_is_seen_to_end(page, tmp_path):
    tables = [table * (10 if n == 40 else 1) for n, table in enumerate(matrices(50))]
    steps = run("s", tables)
    events = events_of(record(tmp_path / "store", islice(steps, 41)))
    with serving(tmp_path / "store") as url:
        page.goto(event_link(url, "s", next(e.id for e in events if e.kind == "volume")))
        drawn(page)
        record(tmp_path / "store", steps)
        follow(page, page.get_by_role("link", name="Total flow is back"))
        expect(page.locator("h1")).to_contain_text("Total flow is back")
        expect(page.locator(".state")).to_contain_text("Went back after 1 day")
        page.close()


def test_a_summary_that_starts_with_a_name_is_shown_as_it_is(page, tmp_path):
    tables, names = list(matrices(41)), [f"n{number}: as expected; or not" for number in range(20)]
    tables[40][:, 0] = 0
    change = first_change(record(tmp_path / "store", run("s", tables, names)))
    assert names[0] in change.summary
    with serving(tmp_path / "store") as url:
        page.goto(event_link(url, "s", change.id))
        drawn(page)
        assert page.locator("h1").inner_text() == change.summary
        page.close()


def test_a_model_that_failed_says_so(page, tmp_path):
    with failing_model("s", 20):
        record(tmp_path / "store", run("s", matrices(22)))
    with serving(tmp_path / "store") as url:
        page.goto(url)
        expect(page.locator(".streams")).to_contain_text("failed in period 2024-01-21")
        follow(page, page.get_by_role("link", name="s", exact=True))
        expect(page.locator("header .banner")).to_contain_text(
            "<b>range\\n), and is learning again"
        )
        page.close()


def test_a_link_to_what_is_no_longer_kept_says_so(page, address):
    page.goto(event_link(address, "burst", "0123"))
    expect(page.locator("main")).to_contain_text("older than the history that is kept")


def test_streams_with_little_or_no_history_are_drawn(page, address):
    for stream, words in (("broken", "state is damaged"), ("new", "period 9")):
        page.goto(stream_link(address, stream))
        drawn(page)
        expect(page.locator("header")).to_contain_text(words)


def test_a_stream_updates_live_and_says_when_it_no_longer_does(page, tmp_path):
    tokyo = datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=9)))
    steps = run("s", matrices(40, 3), periods=[tokyo + timedelta(hours=n) for n in range(43)])
    record(tmp_path / "store", islice(steps, 40))
    with serving(tmp_path / "store") as url:
        page.goto(stream_link(url, "s"))
        expect(page.locator("header")).to_contain_text("2024-01-02 15:00 +09:00")
        change = first_change(record(tmp_path / "store", steps))
        expect(page.locator("h1")).to_contain_text("Changed")
        expect(page.get_by_role("link", name=change.summary).last).to_be_visible()
    expect(page.locator("#notice")).to_contain_text("does not answer")
    page.close()


def test_a_link_leads_through_sign_in_to_the_owner(page, recorded, tmp_path):
    change = first_change(recorded.results["changed"])
    edit_status(tmp_path / "store", "local", error="stopped")
    with serving(recorded.path, {"token": TOKEN}) as owner:
        backend = {"owner": lambda stream: owner, "peers": lambda: [owner]}
        with serving(tmp_path / "store", {"token": TOKEN}, **backend) as other:
            page.goto(event_link(other, "changed", change.id))
            page.get_by_label("Token").fill(TOKEN)
            page.keyboard.press("Enter")
            expect(page.locator("h1")).to_contain_text(change.summary)
            assert page.url == event_link(owner, "changed", change.id)

            page.goto(other)
            page.get_by_role("link", name="burst").click()
            page.wait_for_url(stream_link(owner, "burst"))
            expect(chart(page, "Score")).to_be_visible()
            page.close()


def test_ten_thousand_nodes_get_labels_that_do_not_overlap(page, tmp_path):
    random, size = np.random.default_rng(0), 10_000
    rows, columns = np.arange(size).repeat(2), random.integers(size, size=2 * size)
    rates = [np.where((rows < 300) & (day >= 40), 300, 30) for day in range(42)]
    tables = [sparse.coo_array((random.poisson(r), (rows, columns)), (size, size)) for r in rates]
    names = [f"host-{number}.eu-west.example.org" for number in range(size)]
    change = first_change(record(tmp_path / "store", run("s", tables, names)))
    page.set_viewport_size({"width": 390, "height": 800})
    with serving(tmp_path / "store") as url:
        page.goto(event_link(url, "s", change.id))
        drawn(page)
        labels = chart(page, "Observed against expected").locator("text", has_text="host")
        boxes = labels.evaluate_all("all => all.map(l => l.getBoundingClientRect().toJSON())")
        assert fits_the_screen(page)
        page.close()
    assert len(boxes) > 40
    slack = 3  # a line's box is taller than its letters
    for index, one in enumerate(boxes):
        assert one["left"] >= 0
        for other in boxes[:index]:
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
            assert min(across, down) <= slack


def test_a_report_that_cannot_be_written_says_why(tmp_path):
    with Report("empty") as report, pytest.raises(UserError, match="No such file"):
        report.write(tmp_path / "missing" / "report.html")
