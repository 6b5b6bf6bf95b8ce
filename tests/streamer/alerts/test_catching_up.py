from datetime import UTC, datetime, timedelta

import pytest

from flowshift.streamer.alerts.catching_up import Arrival, is_history

NOW = datetime(2024, 6, 1, 12, tzinfo=UTC).timestamp()
MINUTE, HOUR, DAY = 60, 3600, 86_400
MAX_DELAY = timedelta(hours=6)


@pytest.mark.parametrize(
    ("length", "ended_ago", "arrived_ago", "gap", "history"),
    [
        pytest.param(MINUTE, 1, 0, MINUTE, False, id="live"),
        pytest.param(MINUTE, 2 * HOUR, 2 * HOUR, MINUTE, False, id="the daemon was down briefly"),
        pytest.param(MINUTE, 2 * HOUR, 0, 0.01, False, id="the producer was down briefly"),
        pytest.param(MINUTE, 2 * DAY, 2 * DAY, MINUTE, True, id="a new group reads the topic"),
        pytest.param(MINUTE, 400 * DAY, 0, 0.01, True, id="a backfill"),
        pytest.param(HOUR, 400 * DAY, 0, 5, True, id="a slow backfill"),
        pytest.param(DAY, 3 * DAY, 0, DAY, False, id="a feed that is always days late"),
        pytest.param(DAY, 3 * DAY, HOUR, DAY, False, id="a late feed and a short outage"),
        pytest.param(DAY, 5 * DAY, 2 * DAY, DAY, True, id="a late feed and a long outage"),
        pytest.param(DAY, 60, DAY + 60, DAY, False, id="records stamped with the period's start"),
        pytest.param(31 * DAY, 20 * DAY, 0, 0.01, False, id="last month, ending a backfill"),
    ],
)
def test_dated_periods(length, ended_ago, arrived_ago, gap, history):
    period = datetime.fromtimestamp(NOW - ended_ago - length, UTC)
    arrival = Arrival(NOW - arrived_ago, NOW - arrived_ago - gap, step=length * 1e6)
    assert is_history(period, arrival, NOW, MAX_DELAY) is history


@pytest.mark.parametrize(
    ("arrived_ago", "gap", "mean_gap", "history"),
    [
        pytest.param(0, 60, 60, False, id="live"),
        pytest.param(HOUR, 60, 60, False, id="the daemon was down briefly"),
        pytest.param(0, 0.01, 60, False, id="the producer flushes its backlog"),
        pytest.param(0, 60, 0.1, False, id="live, after a bulk load"),
        pytest.param(0, 0.01, 0.01, True, id="a bulk load"),
        pytest.param(DAY, 60, 60, True, id="a new group reads the topic"),
    ],
)
def test_numbered_periods(arrived_ago, gap, mean_gap, history):
    at = NOW - arrived_ago
    arrival = Arrival(at, at - gap, at - 100 * mean_gap, periods=100, step=1)
    assert is_history(100, arrival, NOW, MAX_DELAY) is history


def test_a_record_without_a_timestamp_pages():
    assert not is_history(100, Arrival(-0.001), NOW, MAX_DELAY)
