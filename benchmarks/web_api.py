"""What a scrape and each request of the page cost an instance with 5,000 streams.

    python benchmarks/web_api.py [--streams N] [--periods N] [--listed N]

Each request is timed on an idle server, and again while a thread of the same process runs a
detector without a pause, as the daemon's loop does when a minute's periods all arrive. Its CPU time
is what it takes from detection. `first` follows a new period in every stream. Every stream has an
open incident, which is the worst case for the overview. `why` and the open segment's graph are
asked of streams with a journal, of 1-minute periods.
"""

import argparse
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from flowshift.core import Detector, DetectorSettings, Flows
from flowshift.streamer.pipeline.live import LivePipeline
from flowshift.streamer.pipeline.memory import MemoryLimit
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.settings import Retention
from flowshift.streamer.store.storages import RecordedStorage
from flowshift.streamer.store.tables import Store
from flowshift.streamer.web.metrics import Metrics

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from webbench import fill_store, serving

REPEATS = 3
START = datetime(2024, 1, 1)
JOURNALS = {"300 pairs": (17, 700), "10,000 pairs": (100, 300)}  # nodes a side, and periods

# In a process of its own, so that it takes neither this one's lock nor its CPU time.
CLIENT = """
import sys, time, httpx
with httpx.Client(timeout=600) as client:
    for url in sys.stdin:
        started = time.perf_counter()
        client.get(url.strip()).raise_for_status()
        print(time.perf_counter() - started, flush=True)
"""


def minutes(side):
    random = np.random.default_rng(side)
    rates = random.lognormal(3, 1, (side, side))
    for number in count():
        yield START + timedelta(minutes=number), Flows.from_matrix(random.poisson(rates))


def add_journal(path, stream, side, periods):
    with closing(Store(path)) as store:
        recorder = Recorder(store)
        storage = RecordedStorage(recorder, stream, partial(store.get, 0))
        room, depth = MemoryLimit(1 << 30), Retention().journal
        pipeline = LivePipeline(storage, stream, DetectorSettings(), room, depth)
        for number, (period, flows) in zip(range(periods), minutes(side), strict=False):
            for result in pipeline.push(period, flows, 60.0 * number):
                recorder.record(pipeline.detector, result)
        pipeline.save()
        recorder.commit()


def touch_streams(path):
    with closing(Store(path)) as store:
        recorder = Recorder(store)
        for stream in store.names(0):
            recorder.status(stream).updated_at = time.time()
        recorder.commit()


@contextmanager
def detecting():
    stop = threading.Event()

    def detect():
        detector = Detector()
        for period, flows in minutes(17):
            detector.update(period, flows)
            if stop.is_set():
                return

    thread = threading.Thread(target=detect)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def timed(client, url):
    """The time on the client's clock, and the server's CPU time."""
    before = time.process_time()
    print(url, file=client.stdin, flush=True)
    return float(client.stdout.readline()), time.process_time() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", type=int, default=5000)
    parser.add_argument("--periods", type=int, default=10_000, help="of one stream's history")
    parser.add_argument("--listed", type=int, default=1000, help="max_stream_series")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder, "store.sqlite")
        change = fill_store(path, options.streams, options.periods)
        requests = {
            f"metrics, {options.listed:,} streams listed": "/metrics",
            "overview: incidents": "/api/incidents?limit=15",
            "overview: streams": "/api/streams?limit=50",
            "a stream's state": "/api/streams/long",
            "its timeline": "/api/streams/long/timeline",
            "its incidents": "/api/streams/long/incidents?limit=15",
            "an event": f"/api/streams/long/events/{change}",
            "its incident": f"/api/streams/long/incidents/{change}",
        }
        for name, (side, periods) in JOURNALS.items():
            add_journal(path, f"j{side}", side, periods)
            requests[f"why, {name}"] = f"/api/streams/j{side}/why?source=3"
            requests[f"open graph, {name}"] = f"/api/streams/j{side}/segments/open/graph"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            serving(path, registry=Metrics(path, options.listed).registry) as url,
            subprocess.Popen([sys.executable, "-c", CLIENT], **pipes) as client,
        ):
            for request in requests.values():  # FastAPI prepares a route when it is first used
                timed(client, url + request)
            touch_streams(path)
            print(f"{options.streams:,} streams; milliseconds")
            print(f"{'':32}{'CPU, first':>12}{'CPU, again':>12}{'clock, idle':>13}{'busy':>8}")
            for name, request in requests.items():
                _, first = timed(client, url + request)
                idle, cpu = zip(
                    *(timed(client, url + request) for _ in range(REPEATS)), strict=True
                )
                with detecting():
                    busy = [timed(client, url + request)[0] for _ in range(REPEATS)]
                figures = (1000 * each for each in (first, *map(median, (cpu, idle, busy))))
                print("{:32}{:12.0f}{:12.0f}{:13.0f}{:8.0f}".format(name, *figures), flush=True)


if __name__ == "__main__":
    main()
