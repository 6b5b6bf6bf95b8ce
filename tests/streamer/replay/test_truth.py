from datetime import date, datetime, timedelta

import pytest
from flow_files import write

from flowshift.core.events import Event, Move, Result
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.replay.truth import Backtest, KnownIncident, read_incidents


def judge(incidents, alerts, periods=range(100)):
    backtest = Backtest(incidents, 1, 3, FileOptions())
    for period in periods:
        # An alert is a kind, or a kind and the period of the alert that it escalates.
        words = [alerts[period].partition(" ")] if period in alerts else []
        events = [
            Event(str(period), "s", kind, period, period, 0, 1, "", escalates=first or None)
            for kind, _, first in words
        ]
        backtest.add(0, "s", Result(period, 0, events, 1, 0, 1))
    backtest.end_stream("s")
    [tally] = backtest.tallies
    return tally, [delay for _, delay in tally.delays], backtest.outside()


def test_benefit_far_and_delay():
    incidents = [KnownIncident(at, end) for at, end in [(10, 10), (20, 20), (30, 30), (50, 59)]]
    alerts = dict.fromkeys([9, 10, 11, 22, 33, 57], "change") | {12: "reverted", 70: "volume"}
    tally, delays, _ = judge(incidents, alerts)
    assert delays == [0, 2, None, 7]
    assert (tally.alerts, tally.false) == (7, 3)  # 9 is early, 33 is late, 70 is alone
    assert tally.benefit == pytest.approx(1 + 1 / 3)


def test_an_escalation_is_as_true_as_the_alerts_before_it():
    alerts = {10: "change", 20: "change 10", 30: "volume", 35: "volume 30"}
    alerts |= {48: "change", 50: "change 48", 60: "change 48"}
    tally, delays, _ = judge([KnownIncident(10, 10), KnownIncident(50, 50)], alerts)
    assert (tally.alerts, tally.false, delays) == (7, 3, [0, 0])  # 30, 35 and 48


def test_only_an_alert_that_names_an_incidents_nodes_finds_it(tmp_path):
    text = 'period,end,nodes\n10,19,db-*\n30,39,"cart, pay"\n50,59,"Washington, DC"\n70,79,web\n'
    incidents = read_incidents(str(write(tmp_path / "t.csv", text)), FileOptions())
    named = {10: "web", 12: "db-2", 30: "pay", 51: "Washington, DC", 70: "db-2", 71: None}
    backtest = Backtest(incidents, 1, 3, FileOptions())
    for period in range(100):
        moves = [Move("flow", None, [named[period]], 0, 9)] if named.get(period) else []
        alert = Event(str(period), "s", "change", period, period, 0, 1, "", moves=moves)
        backtest.add(0, "s", Result(period, 0, [alert] * (period in named), 1, 0, 1))
    backtest.end_stream("s")
    [tally] = backtest.tallies
    assert ([delay for _, delay in tally.delays], tally.false) == ([2, 0, 1, None], 2)


def test_one_alert_finds_one_incident():
    assert judge([KnownIncident(10, 10), KnownIncident(11, 11)], {11: "change"})[1] == [1, None]


def test_incidents_of_other_times_and_streams_are_not_counted():
    day = date(2024, 1, 1)
    incidents = [
        KnownIncident(-1, -1),
        KnownIncident(100, 100),
        KnownIncident(5, 5, "other"),
        KnownIncident(day, day),
    ]
    assert judge(incidents, {})[1:] == ([], 4)


def test_an_incident_starts_in_the_period_that_holds_it_or_the_next_there_is():
    days = [date(2024, 1, 1) + timedelta(n) for n in range(28) if n % 7 < 5]
    late_evening, saturday = datetime(2024, 1, 3, 23, 59), date(2024, 1, 13)
    alerts = {date(2024, 1, 3): "change", date(2024, 1, 15): "change"}
    assert judge([KnownIncident(at, at) for at in (late_evening, saturday)], alerts, days)[1] == [
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "2024-01-13 10:00\n\n2024-02-01\n"),
        ("t.csv", "\ufeffWhat;Start\r\nfire;13.01.2024 10:00\r\n;\r\nflood;01.02.2024\r\n"),
        ("t.jsonl", '{"period": "2024-01-13T10:00"}\n{"period": "2024-02", "end": "2024-03"}'),
    ],
)
def test_forms_of_the_file(tmp_path, name, text):
    incidents = read_incidents(str(write(tmp_path / name, text)), FileOptions())
    assert [each.start for each in incidents] == [datetime(2024, 1, 13, 10), date(2024, 2, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("period\n", "no incident"),
        ("when\n2024-01-01\n", "needs a column"),
        ("period,end\n1,2\n3,soon\n", "line 3: the period 'soon'"),
        ("01/02/2024\n", "line 1.*--date-order"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_incidents(str(write(tmp_path / "t.csv", text)), FileOptions())
