import pytest

from flowshift.streamer.kafka import pace


@pytest.mark.parametrize(("is_urgent", "share"), [(False, 1 / 11), (True, 1 / 6)])
@pytest.mark.parametrize("cost", [0.1, 1, 2.5])
def test_commits_take_a_small_share_of_the_time_while_catching_up(
    monkeypatch, cost, is_urgent, share
):
    now = spent = 0.0
    monkeypatch.setattr(pace.time, "monotonic", lambda: now)
    timing = pace.Pace()
    while now < 5000:
        now += 0.05
        if timing.is_due(is_urgent, is_behind=True, buffered_bytes=0):
            now, spent = now + cost, spent + cost
            timing.note_commit(cost)
    assert spent / now == pytest.approx(share, rel=0.1)


def test_an_alert_that_is_news_and_a_full_buffer_do_not_wait():
    timing = pace.Pace()
    timing.note_commit(100)
    assert timing.is_due(True, is_behind=False, buffered_bytes=0)
    assert timing.is_due(False, is_behind=True, buffered_bytes=1 << 30)
    assert not timing.is_due(False, is_behind=False, buffered_bytes=0)
