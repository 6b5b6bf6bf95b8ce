"""Stores with known contents, and servers on them."""

import gzip
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
from prometheus_client import CollectorRegistry

from flowshift.core.data.periods import instant, parse_period
from flowshift.core.detector import Detector
from flowshift.core.events import Event, event_id
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web.backend import Backend
from flowshift.streamer.web.report import Report
from flowshift.streamer.web.server import WebServer
from flowshift.streamer.web.settings import WebSettings

TOKEN = "a-token-for-the-tests"
FIRST_DAY = date(2024, 1, 1)

AWKWARD_STREAM = 'eu/west?a=1&b=2#<b>"it\'s" 100%25 福島</b>'
AWKWARD_NODES = [
    "<img src=x onerror=alert(1)>",
    "</script><!--<script>",
    '=SUM(1,2) "quoted"',
    "a/b\\c&amp;",
    "福島県",
]

SHARDS = [f"postgres-primary-shard-{number}.storage.svc.cluster.local" for number in range(6)]
SERVICES = ["cart", "checkout", "search", "payments", "login", "mailer", "catalogue", "gateway"]


def matrices(steady, changed=0, back=0, size=20, seed=0):
    """Two groups of nodes. While it is changed, the first five send far more to the last five."""
    random = np.random.default_rng(seed)
    group = np.arange(size) < size // 2
    usual = np.where(group[:, None] == group, 40.0, 10.0)
    unusual = usual.copy()
    unusual[:5, -5:] *= 30
    for rates in [usual] * steady + [unusual] * changed + [usual] * back:
        yield random.poisson(rates)


def run(stream, tables, names=None, periods=None):
    """Yields the detector and its result after each period; by default the periods are days."""
    detector = Detector(stream=stream)
    for number, table in enumerate(tables):
        period = periods[number] if periods else FIRST_DAY + timedelta(number)
        named = names or [f"n{node:02}" for node in range(table.shape[0])]
        yield detector, detector.update(period, table, named, named)


def awkward_run():
    names = AWKWARD_NODES + [f"n{node:02}" for node in range(5, 20)]
    return run(AWKWARD_STREAM, matrices(40, 6), names)


def growing_run(stream):
    """A block rises fourfold in period 40, twentyfold in 41, and is back from 43."""
    tables = list(matrices(60))
    for number in range(40, 43):
        tables[number][:3, -3:] *= 4 if number == 40 else 20
    return run(stream, tables)


def mesh_run(stream, periods, *edits, seed=0):
    """Services and shards, every 5 minutes. An edit is a range of periods, cells and a factor."""
    random, names = np.random.default_rng(seed), SERVICES + SHARDS
    usual = np.zeros((len(names), len(names)))
    usual[: len(SERVICES)] = random.uniform(20, 200, (len(SERVICES), len(names)))
    rates = np.tile(usual, (periods, 1, 1))
    for when, cells, factor in edits:
        rates[when][(slice(None), *cells)] *= factor
    times = [datetime(2024, 3, 1, 8, tzinfo=UTC) + timedelta(minutes=5 * n) for n in range(periods)]
    return run(stream, random.poisson(rates), names, times)


def failing_model(stream, period):
    """A patch under which a stream's model fails once, after that many periods."""
    update = Detector.update

    def failing(detector, *arguments, **more):
        if (detector.stream, detector.periods) == (stream, period):
            detector._model.judge = Mock(side_effect=FloatingPointError("out of <b>range\n"))
        return update(detector, *arguments, **more)

    return patch.object(Detector, "update", failing)


def first_release_cache(path):
    """As release 0.1 left it. Stream `changed` has an open change, and `nan` ends in NaN scores."""
    saved = Path(__file__).parents[1] / "streamer/store/saved/cache-1.sqlite.gz"
    path.write_bytes(gzip.decompress(saved.read_bytes()))
    return path


def record(path, steps):
    """Adds a run to the store at `path`, and returns its results."""
    results = []
    with closing(Store(path)) as store:
        recorder = Recorder(store)
        for detector, result in steps:
            recorder.record(detector, result)
            results.append(result)
        if results:
            recorder.save(detector)
        recorder.commit()
    return results


def fill_store(path, streams, periods):
    """One run under many names, each with an open incident; `long` has that many periods.

    Returns the id of its last change.
    """
    start, step, length = datetime(2024, 1, 1), timedelta(minutes=5), 60
    times = [start + number * step for number in range(length)]
    steps = list(run("long", matrices(length - 8, 8, size=47), periods=times))
    detector, results = steps[-1][0], [result for _, result in steps]
    change = next(event for event in events_of(results) if event.kind == "change")
    rhythm = {"season": detector.season, "period_step": detector.period_step}

    def earlier(count):
        for number in range(count):
            period = start - (count - number) * step
            dated = {"period": period, "detected_at": period}
            events = []
            if number % 500 == 0:
                events = [replace(change, id=event_id("long", "change", instant(period)), **dated)]
            yield replace(results[20 + number % 29], period=period, events=events)

    with closing(Store(path)) as store:
        recorder = Recorder(store)
        state = SimpleNamespace(segment=detector.segment, **rhythm)
        for index in range(streams):
            state.stream = f"stream-{index}" if index else "long"
            history = [*earlier(0 if index else periods - length), *results]
            for state.periods, result in enumerate(history, 1):
                events = [replace(event, stream=state.stream) for event in result.events]
                recorder.record(state, replace(result, events=events))
        recorder.save(detector)
        recorder.commit()
    return change.id


def edit_status(path, stream, **fields):
    with closing(Store(path)) as store:
        recorder = Recorder(store)
        vars(recorder.status(stream)).update(fields)
        recorder.commit()


def fall_silent(path, stream, seconds):
    """Gives a dated stream the open `silent` alert that the daemon would raise."""
    with closing(Store(path)) as store:
        recorder = Recorder(store)
        status = recorder.status(stream)
        last = parse_period(status.last_period)
        name = event_id(stream, "silent", instant(last))
        figures = last, last, 0, status.segment, "No period has come"
        recorder.keep(Event(name, stream, "silent", *figures, severity="critical"))
        status.open_alerts.append(name)
        status.updated_at -= seconds
        recorder.commit()


def write_report(path, title, *runs):
    with Report(title) as report:
        for steps in runs:
            for detector, result in steps:
                report.add(detector, result)
            report.finish(detector)
        report.write(path)
    return path


def first_change(results):
    return next(event for event in events_of(results) if event.kind == "change")


def events_of(results):
    return [event for result in results for event in result.events]


@contextmanager
def serving(path, settings=None, **backend):
    """Yields the address of a server on the store at `path`."""
    server = WebServer(WebSettings(**{"listen": "127.0.0.1:0", **(settings or {})}))
    parts = {"registry": CollectorRegistry(), "liveness": lambda: None, "readiness": lambda: None}
    try:
        server.start(Backend(path, **{**parts, **backend}))
        yield server.url
    finally:
        server.stop()
