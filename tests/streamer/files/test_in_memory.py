from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from flow_files import pairs_of, read

from flowshift.core import Flows
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.reader import history_of, read_table
from flowshift.streamer.files.table import Source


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


@pytest.mark.parametrize("every", [None, "1d"])
def test_coded_texts_are_read_as_plain_ones(tmp_path, every):
    """Whatever else their dictionary holds, and with a row that has no values."""
    plain = {
        "period": ["2024-01-01", None, "2024-01-02", "2024-01-02"],
        "source": ["b", None, "a", " b"],
        "target": ["x", None, "y", "x"],
        "count": ["1", None, "2", "3"],
    }
    coded = {
        name: pa.array(["Total", "#N/A", *cells]).dictionary_encode()[2:]
        for name, cells in plain.items()
    }
    for name, columns in (("plain", plain), ("coded", coded)):
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    sources = [tmp_path / "plain.parquet", tmp_path / "coded.parquet"]
    for source in (*sources, Source("the table", Path(), pa.table(coded))):
        assert read(source, every=every) == {
            ("default", "2024-01-01", "b", "x"): 1,
            ("default", "2024-01-02", "a", "y"): 2,
            ("default", "2024-01-02", "b", "x"): 3,
        }
