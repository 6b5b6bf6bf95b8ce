"""Periods that are known to be in order, as a file's are once it has been read."""

import time
from collections.abc import Iterator

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period, instant
from flowshift.core.detector import Detector
from flowshift.core.errors import FlowError, LatePeriodError, RepeatedPeriodError
from flowshift.streamer.pipeline.outcomes import Outcome, Refusal, refusal

_HORIZON_YEARS = 5
_YEAR = 366 * 86_400_000_000


class OrderedPipeline:
    """It keeps no journal, as there is never a reason to go back."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def push(self, period: Period, flows: Flows, sent_at: float | None = None) -> Iterator[Outcome]:
        # The clock settles nearly all, and is far cheaper to ask than the detector.
        absurd = absurd_date(period, None) and absurd_date(period, self.detector.last_period)
        yield absurd or self._update(period, flows, sent_at)

    def _update(self, period: Period, flows: Flows, sent_at: float | None) -> Outcome:
        try:
            return self.detector.update(period, flows, sent_at=sent_at)
        except RepeatedPeriodError as error:
            return Refusal(period, "repeated", str(error))
        except LatePeriodError as error:
            return Refusal(period, "late", str(error))
        except FlowError as error:
            return Refusal(period, "invalid", str(error))


def absurd_date(period: Period, last: Period | None) -> Refusal | None:
    """Refuses a period that lies years beyond both the clock and the stream."""
    if isinstance(period, int):
        return None
    present = max(time.time() * 1e6, 0 if last is None else instant(last))
    if instant(period) - present > _HORIZON_YEARS * _YEAR:
        return refusal(period, "future", f"is more than {_HORIZON_YEARS} years ahead")
    return None
