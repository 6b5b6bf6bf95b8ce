"""The API's answer to why a period raised an alert, or did not."""

import threading
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from flowshift.core.answer import Question
from flowshift.core.data.periods import parse_period
from flowshift.streamer.common.errors import UnavailableError
from flowshift.streamer.common.shapes import PeriodValue, Shape
from flowshift.streamer.pipeline.asking import OutOfReachError, ask_journal
from flowshift.streamer.store.reading.queries import NotFoundError
from flowshift.streamer.store.reading.reader import read_store
from flowshift.streamer.web.parameters import STREAM_PROBLEMS, StreamName

_PATIENCE_SECONDS = 10


class Why(Shape):
    period: PeriodValue
    observed: float
    expected: float
    low: float = Field(description="the usual range")
    high: float
    score: float = Field(description="the whole period's, in bits")
    alert: str | None = Field(description="the id of an alert that names these flows")
    reason: str


def asking_routes(store_path: Path) -> APIRouter:
    router = APIRouter(prefix="/streams/{stream}", tags=["streams"], responses=STREAM_PROBLEMS)
    one_at_a_time = threading.Lock()  # each question takes two copies of the detector

    @router.get("/why")
    def why(
        stream: StreamName,
        at: Annotated[str | None, Query(description="a recent period; by default the last")] = None,
        source: str | None = None,
        target: str | None = None,
    ) -> Why:
        """Observed against expected for the total, a node or a pair, and what came of it."""
        period = parse_period(at) if at else None
        if not one_at_a_time.acquire(timeout=_PATIENCE_SECONDS):
            raise UnavailableError("Other questions are being answered. Try again shortly.")
        try:
            with read_store(store_path) as store:
                journal = store.stream(stream).load_journal()
                reply = ask_journal(journal, period, Question(source or None, target or None))
        except OutOfReachError as error:
            raise NotFoundError(str(error)) from None
        finally:
            one_at_a_time.release()
        return Why(**reply.to_dict())

    return router
