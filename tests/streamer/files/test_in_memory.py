from datetime import date

import pyarrow as pa
import pytest
from flow_files import pairs_of

from flowshift.core import Flows
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.reader import history_of, read_table


def listed(history):
    with history:
        return [(stream, period, pairs_of(flows)) for stream, period, flows in history]


def test_a_table_takes_the_options_and_the_checks_of_a_file():
    days = [date(2024, 1, day) for day in (2, 1, 2)]
    table = pa.table({"when": days, "source": [1, 2, 1], "target": list("xyx"), "n": [1, 2, 3]})
    options = FileOptions(period_column=["when"])
    assert listed(read_table(table, options)) == [
        ("default", days[1], {("2", "y"): 2}),
        ("default", days[0], {("1", "x"): 4}),
    ]
    with pytest.raises(UserError, match="the table, row 2: the count '-2'"):
        read_table(table.set_column(3, "n", pa.array([1, -2, 3])), options)


def test_pieces_of_periods_are_sorted_and_summed():
    pieces = [("s", n, Flows.from_triples([("a", "x", n)])) for n in (3, 1, 2, 3)]
    assert listed(history_of(pieces, FileOptions(since=2))) == [
        ("s", 2, {("a", "x"): 2}),
        ("s", 3, {("a", "x"): 6}),
    ]
