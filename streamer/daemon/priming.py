"""Runs detectors over history, for new streams to start from."""

import logging
from collections.abc import Container
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from flowshift.core.detector import Detector
from flowshift.core.events import Result
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.pipeline.driver import Driver, Sink
from flowshift.streamer.pipeline.outcomes import Refusal, failure_note
from flowshift.streamer.raw.from_files import read_flows_or_events
from flowshift.streamer.settings import Settings
from flowshift.streamer.store.recorder import Recorder
from flowshift.streamer.store.tables import Store

log = logging.getLogger(__name__)

_PERIODS_PER_COMMIT = 1000


def prime(path: Path, primer: Store, settings: Settings, begun: Container[str]) -> None:
    """Events of the past are kept for the page, and go to no topic."""
    recorder = Recorder(primer, settings.retention)
    with read_flows_or_events([path], FileOptions(), settings.raw) as history:
        log.info("Priming %d streams from %s", sum(n not in begun for n in history.streams), path)
        for name, periods in groupby(history.by_stream(), itemgetter(0)):
            if name in begun:
                continue
            driver = Driver(Detector(settings.detector, stream=name), _History(recorder, path))
            for _, period, flows in periods:
                driver.push(period, flows)
            if driver.detector.periods:
                recorder.save(driver.detector)
                recorder.commit()


class _History(Sink):
    def __init__(self, recorder: Recorder, path: Path) -> None:
        self._recorder, self._path = recorder, path

    def add(self, detector: Detector, result: Result) -> None:
        if result.failure:
            log.error("%s", failure_note(detector.stream, result))
        self._recorder.record(detector, result, is_news=False)
        if detector.periods % _PERIODS_PER_COMMIT == 0:
            self._recorder.commit()

    def refuse(self, detector: Detector, refusal: Refusal) -> None:
        log.warning("Stream %r in %s: %s", detector.stream, self._path, refusal.message)
