"""Gives records to the streams of one partition."""

import logging
import sqlite3

from flowshift.core.errors import StateError
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.daemon.publisher import Publisher
from flowshift.streamer.daemon.streams import Streams
from flowshift.streamer.daemon.waiting import KeptRecord
from flowshift.streamer.kafka.stage import DamagedCacheError, Record
from flowshift.streamer.records.decode import PeriodRecord

log = logging.getLogger(__name__)


class Feeder:
    def __init__(self, instance: Instance, streams: Streams, publisher: Publisher) -> None:
        self._instance, self._streams, self._publisher = instance, streams, publisher
        self._rules_version = 0
        self._to_revisit: list[str] = []

    def revisit_next(self) -> bool:
        """Give new rules to one stream whose open alerts they may close. Returns whether there
        was one. Other streams take them up with their next period."""
        instance, partition = self._instance, self._streams.partition
        if self._rules_version != instance.rules.version:
            self._rules_version = instance.rules.version
            self._to_revisit = instance.store.alerting(partition)
        if not self._to_revisit:
            return False
        if (name := self._to_revisit.pop()) in self._streams.known:
            blank = KeptRecord(instance.settings.topic, partition, -1, 0, name.encode(), None, ())
            self.feed(name, blank, None)
        return True

    def feed(self, name: str, record: Record, decoded: PeriodRecord | None) -> None:
        """No record can make this raise, as a restart would only meet it again.

        With nothing decoded, the stream is only brought in line with the rules.
        """
        streams, driver, instance = self._streams, None, self._instance
        try:
            if name not in streams.stopped:
                version, loaded = instance.rules.version, streams.take_out(name)
                driver = loaded or streams.open(name, instance.settings_of(name), self._publisher)
                if not loaded or driver.rules_version != version:
                    with self._publisher.following(driver, record, driver.arrivals.last):
                        if loaded:
                            driver.adopt(instance.settings_of(name))
                        else:
                            driver.resume()
                    driver.rules_version = version
                if decoded:
                    sent_at = record.timestamp / 1000
                    with self._publisher.following(driver, record, sent_at):
                        driver.take(record.value, decoded, sent_at, instance.make_room)
                if not driver.is_blank:
                    streams.keep(name, driver)
        except (DamagedCacheError, sqlite3.DatabaseError):
            raise
        except Exception as error:
            cause = str(error)
            if not isinstance(error, StateError):
                log.exception("Stream %r failed at offset %d", name, record.offset)
                cause = f"it failed with {error!r:.200}"
            streams.stop(name, cause, driver)
        if decoded and name in streams.stopped:
            self._publisher.outbox.reject(record, "stopped", streams.stopped[name])
