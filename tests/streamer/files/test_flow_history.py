import random
import tracemalloc
from collections import Counter
from datetime import date

import pytest
from flow_files import pairs_of, read, write

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files import flow_history as history
from flowshift.streamer.files import pages
from flowshift.streamer.files.formats import streams
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.reader import read_flows
from flowshift.streamer.records import names, sums


def shuffled_file(path, rows, periods=20):
    draw = random.Random(0).randrange
    flows = [(f"s{draw(3)}", draw(periods) - 5, draw(9), draw(9), draw(5)) for _ in range(rows)]
    lines = (",".join(map(str, flow)) for flow in flows)
    write(path, "stream,period,source,target,count\n" + "\n".join(lines))
    return flows


@pytest.mark.parametrize("held_rows", [50, 2000, 10**6])
def test_periods_come_whole_and_in_order_however_little_is_held(tmp_path, monkeypatch, held_rows):
    monkeypatch.setattr(history, "HELD_ROWS", held_rows)
    monkeypatch.setattr(streams, "BLOCK_SIZE", 4096)
    expected = {}
    for stream, period, source, target, count in shuffled_file(tmp_path / "f.csv", 5000):
        expected.setdefault((stream, period), Counter())[str(source), str(target)] += count
    with read_flows([tmp_path / "f.csv"]) as found:
        assert (len(found), found.streams) == (len(expected), ["s0", "s1", "s2"])
        by_stream = [((name, period), pairs_of(flows)) for name, period, flows in found.by_stream()]
        assert by_stream == [(key, +expected[key]) for key in sorted(expected)]
        assert [(period, name) for name, period, _ in found] == sorted(k[::-1] for k in expected)


@pytest.mark.parametrize("every", [None, "1d"])
@pytest.mark.parametrize("seed", range(4))
def test_pages_of_any_size_give_the_same_periods(tmp_path, monkeypatch, seed, every):
    draw = random.Random(seed).randrange
    monkeypatch.setattr(history, "HELD_ROWS", 10 ** (2 + seed))
    monkeypatch.setattr(pages, "PAGE_ROWS", 1 + draw(400))
    monkeypatch.setattr(pages, "PAGE_PERIODS", 1 + draw(30))
    monkeypatch.setattr(streams, "BLOCK_SIZE", 4096)
    rows = [
        (f"s{draw(2)}", date(2024, 1, 1 + draw(28)), f"a{draw(4**seed)}", f"x{draw(200)}", draw(3))
        for _ in range(600)
    ]
    rows += [("zeros", date(2024, 1, day), "a", "x", 0) for day in (1, 2)]
    lines = (",".join(map(str, row)) for row in (sorted(rows) if seed % 2 else rows))
    path = write(tmp_path / "f.csv", "stream,period,source,target,count\n" + "\n".join(lines))
    expected = {}
    for stream, day, source, target, count in sorted(rows):
        expected.setdefault((stream, day), Counter())[source, target] += count
    with read_flows([path], FileOptions(every=every)) as found:
        found.save(tmp_path / "saved")
        with history.FlowHistory(tmp_path / "saved") as saved:
            for each in (found, saved):
                periods = [
                    ((stream, day), pairs_of(flows))
                    for stream in each.streams
                    for day, flows in each.periods_of(stream)
                ]
                assert periods == [(key, +pairs) for key, pairs in expected.items()]


def test_periods_with_nearly_the_same_nodes_share_their_lists_of_names(tmp_path):
    path = write(tmp_path / "f.csv", "period,source,target,count\n1,a,x,1\n2,b,y,1\n2,a,x,1\n")
    with read_flows([path]) as found:
        (_, first), (_, second) = found.periods_of("default")
    assert first.sources is second.sources and pairs_of(first) == {("a", "x"): 1}


def test_memory_does_not_follow_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "HELD_ROWS", 10_000)
    monkeypatch.setattr(sums, "_LEAST_TO_POOL", 5_000)
    monkeypatch.setattr(streams, "BLOCK_SIZE", 2**15)
    peaks = []
    for rows in (20_000, 160_000):
        shuffled_file(tmp_path / "f.csv", rows, periods=3)
        tracemalloc.start()
        with read_flows([tmp_path / "f.csv"]) as found:
            assert sum(1 for _ in found) == 9
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def test_a_period_names_only_its_own_nodes_and_may_be_all_zero(tmp_path):
    path = write(tmp_path / "f.csv", "period,source,target,count\n1,a,x,1\n2,b,y,0\n3,c,z,1\n")
    with read_flows([path]) as found:
        assert [list(flows.sources) for _, _, flows in found] == [["a"], [], ["c"]]


def test_one_instant_is_one_period_however_it_is_spelled(tmp_path):
    text = "2024-01-01T01:00+01:00,a,x,1\n2024-01-01T00:00Z,a,x,2\n"
    assert list(read(write(tmp_path / "f.csv", text)).values()) == [3]


@pytest.mark.parametrize(
    ("module", "limit"), [(history, "MAX_STREAMS"), (names, "MAX_NODES"), (names, "MAX_PAIRS")]
)
def test_limits(tmp_path, monkeypatch, module, limit):
    shuffled_file(tmp_path / "f.csv", 200, periods=1)
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(UserError, match="limit of 2"):
        read(tmp_path / "f.csv")


def test_limits_are_for_a_period_and_repeats_do_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr(names, "MAX_NODES", 2)
    monkeypatch.setattr(names, "MAX_PAIRS", 2)
    text = "".join(f"2024-01-0{day},a{day},x,1\n" * 5 for day in range(1, 6))
    assert list(read(write(tmp_path / "f.csv", text), every="1d").values()) == [5] * 5
