"""Gets each schema once, on another thread, so that a slow registry holds up no consumer."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from cachetools import TTLCache

from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka.stage import NotYetError, Record
from flowshift.streamer.schemas.client import NoSchemaError, RegistryClient, RegistryDownError
from flowshift.streamer.schemas.settings import INSTALL, RegistrySettings, has_libraries
from flowshift.streamer.schemas.wanted import Picker, Wanted
from flowshift.streamer.schemas.wire import schema_path

log = logging.getLogger(__name__)

# A replica may take this long to hear of a new schema.
SETTLE_SECONDS = 5.0
_RETRY_SECONDS = 1.0
_PATIENCE_SECONDS = 0.1
_REMIND_SECONDS = 60.0


class _Refusal(NamedTuple):
    message: str
    asked_at: float
    is_missing: bool


class Lookups:
    def __init__(self, settings: RegistrySettings, wanted: Wanted) -> None:
        if not has_libraries():
            raise UserError(f"for [schema_registry], {INSTALL}")
        self.pickers: dict[bytes, Picker] = {}  # by frame
        self._client, self._wanted = RegistryClient(settings), wanted
        self._thread = ThreadPoolExecutor(1, "registry")
        self._asking: tuple[bytes, float, Future[Picker]] | None = None
        self._refusals: TTLCache[bytes, _Refusal] = TTLCache(10_000, _REMIND_SECONDS)
        self._obstacle: str | None = None
        self._retry_at = self._remind_at = 0.0

    def picker(self, frame: bytes, record: Record) -> Picker:
        """Raises FlowError if the record cannot be read, and NotYetError if it may be later."""
        path = schema_path(frame)
        refusal = self._refusals.get(frame)
        if not (refusal and _applies(refusal, record)):
            is_fresh = refusal and time.time() < refusal.asked_at + _RETRY_SECONDS
            if not (self._asking or is_fresh or time.monotonic() < self._retry_at):
                self._asking = frame, time.time(), self._thread.submit(self._prepare, path)
            self._collect()
            refusal = self._refusals.get(frame)
        if picker := self.pickers.get(frame):
            return picker
        if refusal and _applies(refusal, record):
            raise FlowError(refusal.message)
        raise NotYetError(record.offset, self._obstacle)

    def _collect(self) -> None:
        if not (self._asking and wait([self._asking[2]], _PATIENCE_SECONDS).done):
            return
        (frame, asked_at, future), self._asking = self._asking, None
        try:
            self.pickers[frame] = future.result()
        except RegistryDownError as error:
            self._note_outage(f"the schema registry {error}")
            return
        except (OSError, MemoryError) as error:
            self._note_outage(f"a schema cannot be compiled here: {error!r}")
            return
        except Exception as error:  # parsers raise all kinds, and would again after a restart
            why = str(error) if isinstance(error, FlowError) else repr(error)
            message = f"the record's schema, {schema_path(frame)}, cannot be used: {why:.500}"
            self._refusals[frame] = _Refusal(message, asked_at, isinstance(error, NoSchemaError))
        if self._obstacle:
            log.info("The schema registry answers again")
        self._obstacle = None

    def _note_outage(self, obstacle: str) -> None:
        now = time.monotonic()
        if not self._obstacle or now >= self._remind_at:
            log.warning("Records are waiting, since %s", obstacle)
            self._remind_at = now + _REMIND_SECONDS
        self._obstacle, self._retry_at = obstacle, now + _RETRY_SECONDS

    def _prepare(self, path: str) -> Picker:
        schema = self._client.fetch(path)
        if schema.kind == "AVRO":
            from flowshift.streamer.schemas.avro import avro_picker

            return avro_picker(schema, self._wanted)
        if schema.kind == "PROTOBUF":
            from flowshift.streamer.schemas.protobuf import protobuf_picker

            return protobuf_picker(schema, self._wanted)
        if schema.kind == "JSON":
            return bytes
        raise FlowError(f"its type, {schema.kind!r:.40}, is not Avro, Protobuf or JSON Schema")


def _applies(refusal: _Refusal, record: Record) -> bool:
    """That a schema is missing counts only if it was so a while after the record was sent."""
    sent_at = record.timestamp / 1000
    is_new = refusal.asked_at - SETTLE_SECONDS < sent_at < time.time() + SETTLE_SECONDS
    return not (refusal.is_missing and is_new)
