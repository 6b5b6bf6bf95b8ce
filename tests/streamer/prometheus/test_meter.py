"""What each kind of trouble with a counter does to its periods."""

import numpy as np
import pytest
from mesh import make_mesh

from flowshift.streamer.common.buckets import Buckets
from flowshift.streamer.prometheus.meter import Meter
from flowshift.streamer.prometheus.samples import MINUTE, SECOND, Samples
from flowshift.streamer.prometheus.series import Names
from flowshift.streamer.prometheus.settings import PrometheusSettings

START, HOUR = 1_772_409_600_000, 60 * MINUTE
GAP = 2 * HOUR


def counter(pod, first=-10, last=70, value=1e6, rate=60, step=30, without=(), to="db", **labels):
    """From and to minutes after START, rising by `rate` a minute."""
    minutes = np.arange(first * 60, last * 60 + 1, step) / 60
    for start, end in without:
        minutes = minutes[(minutes <= start) | (minutes >= end)]
    labels = {"from": "web", "to": to, "job": "j", "instance": pod} | labels
    times = START + np.rint(minutes * MINUTE).astype(np.int64)
    return labels, times, value + np.rint((minutes - first) * rate)


def joined(first, second):
    return first[0], *(np.concatenate(each) for each in zip(first[1:], second[1:], strict=True))


def fed(series, end, every="5m", cuts=None, gap=GAP, zone="UTC", **labels):
    settings = PrometheusSettings(**{"source_label": "from", "target_label": "to"} | labels)
    meter = Meter(Names(settings), Buckets(every, zone), gap, START)
    while (start := meter.read_to) < end:
        stop = min(start + (next(cuts) if cuts else 17 * MINUTE), end)
        parts = [
            (n, t[kept], v[kept]) for n, t, v in series if (kept := (t > start) & (t <= stop)).any()
        ]
        names, times, values = zip(*parts, strict=True) if parts else ((), [[]], [[]])
        lengths = np.array([len(each) for each in times])
        meter.add(
            Samples(names, lengths, np.concatenate(times), np.concatenate(values) * 1.0, stop)
        )
    return meter


def counts(series, to="db", until=60, now=None, failing=(), **options):
    """The flow to a node, by the minute at which each known period starts."""
    meter = fed(series, START + int((now or until + 200) * MINUTE), **options)
    silent = meter.silent_series({("j", pod) for pod in failing})
    return {
        (start - START) // MINUTE: flows.counts[np.array(flows.targets)[flows.columns] == to].sum()
        for start, _, flows, _ in meter.readings(START, START + until * MINUTE, silent)
    }


def steady(count, until=60, but=None):
    expected = dict.fromkeys(range(0, until, 5), count) | (but or {})
    return {minute: count for minute, count in expected.items() if count is not None}


OTHER = counter("other", last=400, to="cache")


@pytest.mark.parametrize("step", [15, 60, 70, 120, 290, 300, 600])
def test_any_scrape_interval_gives_even_periods(step):
    assert counts([counter("a", first=-21, last=80, step=step)]) == steady(300)


def test_a_reset_loses_only_what_was_never_scraped():
    series = joined(counter("a", last=22), counter("a", first=22.5, value=20))
    assert counts([series]) == steady(300, but={20: 290})


@pytest.mark.parametrize("value", [1e6 + 1900, 6e5])
def test_a_counter_that_falls_but_stays_large_was_not_reset(value):
    series = joined(counter("a", last=22), counter("a", first=22.5, value=value))
    assert counts([series]) == steady(300, but={20: 270})


@pytest.mark.parametrize("wait", [0.5, 4])
def test_a_new_pods_first_requests_count_in_the_time_that_they_took(wait):
    pods = counter("a", last=23), counter("b", first=23 + wait, value=60 * wait)
    assert counts([*pods, OTHER]) == steady(300)


def test_a_new_series_of_a_known_target_counts_whole():
    burst = counter("other", first=22, value=5000, rate=0)
    assert counts([burst, OTHER]) == steady(0, but={20: 5000})


@pytest.mark.parametrize("rate", [0, 60])
def test_an_old_counter_that_is_first_seen_is_no_increase(rate):
    found = counts([counter("a", first=20, rate=rate), OTHER])
    assert found == steady(5 * rate, but=dict.fromkeys([0, 5, 10, 15], 0))


def test_a_change_of_labels_is_no_spike():
    series = counter("a", last=22), counter("a", first=22.5, value=1e6 + 1950, team="x")
    assert counts(series) == steady(300, but={20: 270})


def test_periods_outside_the_data_are_left_out():
    assert counts([counter("a", first=12, last=43, value=50)]) == dict.fromkeys(
        range(15, 40, 5), 300
    )
    assert counts([counter("a", first=0, last=60)]) == steady(300)


def test_a_series_that_ends_is_zero():
    assert counts([counter("a", last=50), OTHER]) == steady(300, but={50: 0, 55: 0})


def test_a_period_without_flow_is_zero_and_not_missing():
    assert counts([counter("a", rate=0)]) == steady(0)


def test_failed_scrapes_are_neither_zero_nor_a_spike():
    assert counts([counter("a", last=130, without=[(7, 111)]), OTHER]) == steady(300)


def test_a_long_gap_follows_the_rhythm_of_the_rest():
    def busier_later(pod, to, **more):
        labels, times, values = counter(pod, last=130, to=to, **more)
        return labels, times, values + np.maximum(times - START - HOUR, 0) // 500

    series = [busier_later("a", "db", without=[(7, 111)]), *(busier_later("b", to) for to in "xyz")]
    assert counts(series, until=120) == steady(300, 120, dict.fromkeys(range(60, 120, 5), 900))


def test_a_counter_back_after_longer_than_max_gap_is_no_spike():
    found = counts([counter("a", last=300, without=[(5, 200)]), OTHER], until=240)
    assert found == steady(300, 240, dict.fromkeys(range(5, 200, 5), 0))


def test_a_short_blackout_is_bridged_if_every_counter_ran_through_it():
    assert counts([counter(pod, without=[(12, 28)]) for pod in "ab"]) == steady(600)


@pytest.mark.parametrize(
    "second",
    [
        [counter("b", last=12), counter("c", first=28, value=400)],
        [counter("b", last=12), counter("c", first=28)],
        [joined(counter("b", last=12), counter("b", first=28, value=9))],
    ],
    ids=["replaced", "old", "reset"],
)
def test_a_blackout_that_lost_counts_is_left_out(second):
    found = counts([counter("a", without=[(12, 28)]), *second])
    assert found == steady(600, but=dict.fromkeys([10, 15, 20, 25]))


@pytest.mark.parametrize("end", [50, 200])
def test_a_long_blackout_is_left_out(end):
    found = counts([counter("a", last=300, without=[(12, end)])], until=240)
    assert found == steady(300, 240, dict.fromkeys(range(10, end, 5)))


def test_a_stream_is_known_while_another_is_not():
    east, west = counter("a", last=20, site="east"), counter("b", site="west")
    meter = fed([east, west], START + 5 * HOUR, stream_label="site")
    streams = [each.stream for each in meter.readings(START, START + HOUR)]
    assert streams == ["east", "west"] * 4 + ["west"] * 8


def test_a_period_waits_for_a_sample_past_its_end():
    series = [counter("a", step=120)]
    assert max(counts(series, now=25.5)) == 15
    assert counts(series, now=26)[20] == 300


def test_a_failing_target_is_estimated_meanwhile():
    series = [counter("a", last=32), counter("b")]
    assert counts(series, now=61, failing="a") == steady(600)
    assert counts(series, now=61)[55] == 300


def test_no_estimate_is_added_for_work_that_has_moved_to_another_replica():
    survivor = joined(counter("b", last=32), counter("b", first=32.5, value=1e6 + 2580, rate=120))
    assert counts([counter("a", last=32), survivor], now=61, failing="a") == steady(600)


def test_a_small_failing_replica_does_not_hide_the_fall_of_a_large_one():
    series = [counter("a", last=32, rate=2), counter("b", last=40, rate=600), OTHER]
    assert counts(series, now=61, failing="a")[55] <= 20


def test_estimates_follow_the_general_level():
    others = [
        joined(counter("b", last=40, to=to), counter("b", 40.5, value=1e6 + 3060, rate=120, to=to))
        for to in "xyz"
    ]
    assert counts([counter("a", last=32), *others], now=61, failing="a")[55] == 600


@pytest.mark.parametrize("wait", [0.25, 1, 1.75])
def test_with_one_scrape_a_period_a_restart_is_no_fall(wait):
    old = counter("a", last=22, step=60, rate=600)
    restarted = joined(old, counter("a", first=23, value=100, step=60, rate=600))
    heir = counter("b", first=22.75 + wait, value=600 * wait, step=60, rate=600)
    for series in [restarted], [old, heir]:
        assert counts([*series, OTHER], every="1m") == dict.fromkeys(range(60), 600)
    for now in 23.5, 24.5, 25.5:
        assert set(counts([old, heir, OTHER], every="1m", now=now, until=int(now)).values()) == {
            600
        }


def test_with_one_scrape_a_period_nothing_is_made_up_for_a_flow_that_stops():
    found = counts([counter("a", last=22, step=60), OTHER], every="1m")
    assert found == {minute: 60 * (minute < 22) for minute in range(60)}


def test_fractions_are_kept():
    labels, times, values = counter("a", first=-10.1, value=0)
    assert counts([(labels, times, values / 7e4)]) == steady(pytest.approx(300 / 7e4))


def test_a_day_follows_the_clocks():
    series = [counter("a", first=-2000, last=20_000, step=600, rate=1)]
    found = counts(series, until=12_000, every="1d", zone="America/New_York", gap=12 * HOUR)
    assert list(found.values())[:8] == [1440] * 6 + [1380, 1440]


def test_names_are_joined_and_never_empty_or_too_long():
    series = [
        counter("a", to=" e\u0301 ", ns="x"),
        counter("b", to="y" * 2000),
        counter("c", to=""),
    ]
    [reading] = fed(series, START + HOUR, target_label=["ns", "to"]).readings(START, START + 1)
    assert reading.flows.targets == ["unknown/unknown", "unknown/" + "y" * 1016, "x/é"]


@pytest.mark.parametrize(("seed", "every"), [(0, "5m"), (1, "5m"), (2, "1m"), (3, "1m")])
def test_periods_do_not_depend_on_how_the_samples_were_cut(seed, every):
    series = make_mesh(START, 0.5, services=6, replicas=3, calls=2, seed=seed).series
    labels = {"source_label": "source_workload", "target_label": "destination_workload"}

    def periods(shortest, longest):
        cuts = iter(np.random.default_rng(seed).integers(shortest, longest, 9999).tolist())
        meter = fed(series, START + 13 * HOUR, every, cuts=cuts, **labels)
        found = meter.readings(START, START + 12 * HOUR)
        return [(start, flows.targets, flows.counts.tolist()) for start, _, flows, _ in found]

    whole = periods(HOUR, GAP)
    assert len(whole) > 135
    assert periods(SECOND, 6 * MINUTE) == whole
