"""Workbooks and Parquet files, whose cells have types."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from flow_files import read
from openpyxl import Workbook
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from flowshift.streamer.common.errors import UserError

HEADER = ["period", "source", "target", "count"]
NOT_PLEADING = {b' fullCalcOnLoad="1"': b""}


def workbook(path, rows, changes=(), epoch=None):
    """openpyxl stores no value for a formula, and asks for all to be calculated on opening."""
    book = Workbook()
    book.epoch = epoch or book.epoch
    for row in rows:
        book.active.append(row)
    book.save(path)
    with ZipFile(path) as archive:
        members = {
            name: archive.read(name).replace(b"<v></v>", b"<v />") for name in archive.namelist()
        }
    with ZipFile(path, "w") as archive:
        for name, data in members.items():
            for old, new in dict(changes).items():
                data = data.replace(old, new)
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize(
    "changes", [{}, {b"<v />": b"<v>0</v>"}, NOT_PLEADING, NOT_PLEADING | {b"<v />": b""}]
)
@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ([HEADER, [1, "a", "x", "=1+2"]], "row 2: the count"),
        ([HEADER, [1, "=A1", "x", 3]], "row 2: the source"),
        ([["", "x", "y"], ["a", 1, "=B2"], ["b", 1, "=B3"]], "row 2, under 'y': the count"),
        ([["", "x", "y"], ["a", 1, 2], ["b", "=B2", None]], "row 3, under 'x': the count"),
    ],
)
def test_a_formula_that_was_never_calculated_is_no_zero(tmp_path, changes, rows, place):
    with pytest.raises(UserError, match=f"{place} is a formula with no stored value"):
        read(workbook(tmp_path / "2024-05.xlsx", rows, changes), wide=rows[0] != HEADER)


def test_formulas_that_have_values_or_are_not_needed(tmp_path):
    rows = [["", "x", "y", "Total"], ["a", 1, None, "=B2+C2"], ["Total", "=B2", "=C2", "=D2"]]
    assert list(read(workbook(tmp_path / "1.xlsx", rows), wide=True).values()) == [1]
    rows = [HEADER, [1, "a", "x", 2], [1, "a", "x", "=D2"]]
    for value, changes in ((0, NOT_PLEADING), (2, {})):
        path = workbook(tmp_path / "f.xlsx", rows, changes | {b"<v />": b"<v>%d</v>" % value})
        assert list(read(path).values()) == [2 + value]


def test_a_spreadsheet_s_error_is_no_node(tmp_path):
    with pytest.raises(UserError, match="row 2: the target '#N/A' is a spreadsheet's error"):
        read(workbook(tmp_path / "f.xlsx", [HEADER, [1, "a", "#N/A", 3]]))


@pytest.mark.parametrize("every", [None, "1d"])
def test_each_workbook_counts_days_from_its_own_start(tmp_path, every):
    workbook(tmp_path / "a.xlsx", [HEADER, [43951, "a", "x", 1]], epoch=CALENDAR_MAC_1904)
    workbook(tmp_path / "b.xlsx", [HEADER, [43951, "a", "x", 2]])
    found = read(tmp_path, date_format="excel", every=every)
    assert {key[1]: n for key, n in found.items()} == {"2024-05-01": 1, "2020-04-30": 2}


def parquet(path, settings=(), **columns):
    table = {"period": [1], "source": ["a"], "target": ["x"], "count": [3]} | columns
    pq.write_table(pa.table(table), path / "f.parquet", **dict(settings))
    return path / "f.parquet"


LATE = datetime(2024, 5, 1, 22, 30, tzinfo=UTC)


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_times_are_instants(tmp_path, store_schema):
    settings = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    path = parquet(tmp_path, settings, period=[LATE])
    assert [key[1] for key in read(path, every="1d", timezone="Europe/Berlin")] == ["2024-05-02"]
    assert [key[1] for key in read(path)] == ["2024-05-01 22:30:00+00:00"]


@pytest.mark.parametrize("zone", ["+02:00", "Europe/Berlin"])
@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_times_keep_their_zone(tmp_path, zone, unit):
    path = parquet(tmp_path, period=pa.array([LATE], pa.timestamp(unit, zone)))
    assert [key[1] for key in read(path)] == ["2024-05-02 00:30:00+02:00"]
    assert [key[1] for key in read(path, every="1d")] == ["2024-05-01"]


ID = "123e4567-e89b-12d3-a456-426614174000"


@pytest.mark.parametrize(
    ("column", "name"),
    [
        (pa.array([UUID(ID).bytes], pa.uuid()), ID),
        (pa.array([Decimal("12345678901234567890123")]), "12345678901234567890123"),
        (pa.array([Decimal("120.00")]), "120"),
        (pa.array([Decimal("0.00000010")]), "0.0000001"),
        (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        (pa.array([7.0]), "7"),
    ],
)
def test_ids_of_any_type(tmp_path, column, name):
    assert read(parquet(tmp_path, source=column)) == {("default", "1", name, "x"): 3}


def test_a_missing_number_is_no_node(tmp_path):
    with pytest.raises(UserError, match="row 1: the source is missing"):
        read(parquet(tmp_path, source=[float("nan")]))


def test_columns_that_are_not_used_do_no_harm(tmp_path):
    far = pa.array([2**62], pa.timestamp("us", "+01:00"))
    unused = {
        "hops": pa.array([[1]], pa.list_(pa.timestamp("ns"))),
        "about": pa.array([{"count": 1, "source": [b"\xff"]}]),
        "tags": pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())),
        "took": pa.array([1], pa.duration("ns")),
        "nothing": pa.array([None]),
        "until": far,
    }
    path = parquet(tmp_path, **unused)
    assert read(path) == {("default", "1", "a", "x"): 3}
    with pytest.raises(UserError, match="the column 'hops' is nested"):
        read(path, source_column=["hops"])
