import json
from itertools import permutations

import pytest
from flow_files import pairs_of

from flowshift.core.errors import FlowError, RepeatedPeriodError, StateError
from flowshift.streamer.records import assembly, names
from flowshift.streamer.records.assembly import Assembler

WHOLE = {("s1", "x"): 1, ("s2", "x"): 2, ("s3", "x"): 3}


def part(number, parts=3, period=5):
    flows = [[f"s{number}", "x", number]]
    return json.dumps({"period": period, "part": number, "parts": parts, "flows": flows}).encode()


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_parts_come_in_any_order_twice_and_across_a_restart(order):
    assembler = Assembler()
    for number in (order[0], order[1], order[0]):
        assert assembler.add(part(number)) is None
        assembler = Assembler.from_bytes(assembler.to_bytes())
    assert pairs_of(assembler.add(part(order[2])).flows) == WHOLE
    assert (assembler.nbytes, assembler.take_abandoned()) == (0, [])


def test_a_period_with_a_part_missing_is_given_up_when_a_later_one_is_whole():
    assembler = Assembler()
    assembler.add(part(1))
    assert assembler.add(part(1, 1, period=4)).period == 4
    assert assembler.add(part(1, 2, period=6)) is None
    assert assembler.take_abandoned() == []
    assert assembler.add(part(2, 2, period=6)).period == 6
    reason = "period 5 had only 1 of its 3 parts when period 6 was whole"
    assert (assembler.take_abandoned(), assembler.nbytes) == ([(part(1), reason)], 0)


def test_a_period_sent_again_in_other_parts_is_not_mixed_with_the_first_try():
    assembler = Assembler()
    *_, record = map(assembler.add, [part(2, 4), part(4, 4), part(1), part(3), part(2)])
    assert pairs_of(record.flows) == WHOLE
    assert [value for value, _ in assembler.take_abandoned()] == [part(2, 4), part(4, 4)]


def test_a_part_of_the_last_period_is_a_repeat():
    with pytest.raises(RepeatedPeriodError):
        Assembler().add(part(3), last_period=5)


def test_what_waits_is_bounded(monkeypatch):
    assembler = Assembler()
    for period in range(10):
        assembler.add(part(1, period=period))
    assert len(assembler.take_abandoned()) == 6
    monkeypatch.setattr(assembly, "MAX_PERIOD_BYTES", 2 * len(part(1)))
    assembler.add(part(2, period=9))
    assert len(assembler.take_abandoned()) == 3
    with pytest.raises(FlowError, match="over the limit"):
        assembler.add(part(3, period=9))


@pytest.mark.parametrize("limit", ["MAX_PAIRS", "MAX_NODES"])
def test_limits_hold_for_the_parts_together(monkeypatch, limit):
    monkeypatch.setattr(names, limit, 2)
    assembler = Assembler()
    with pytest.raises(FlowError, match="limit of 2"):
        list(map(assembler.add, [part(1), part(2), part(3)]))
    assert (len(assembler.take_abandoned()), assembler.nbytes) == (2, 0)


@pytest.mark.parametrize("data", [b"", b"\x92\x02\x90", b"\x92\x01\x91\xc4\x01?"])
def test_damaged_or_newer_state_is_refused(data):
    with pytest.raises(StateError):
        Assembler.from_bytes(data)
