import pytest
from flow_files import read, write
from openpyxl import Workbook

from flowshift.streamer.common.errors import UserError

MAY = {("a", "a"): 10, ("a", "b"): 1200, ("a", "c"): 30, ("b", "a"): 40, ("b", "c"): 60}
PLAIN = ",a,b,c\na,10,1200,30\nb,40,0,60\n"

SAME = {
    "plain": PLAIN,
    "named corner": "from/to" + PLAIN,
    "no corner": PLAIN[1:],
    "tabs": PLAIN.replace(",", "\t"),
    "titles": "Trips,,May,\nExported 2025-01-01\n\n,Exit,Exit,Exit\n" + PLAIN,
    "dashes and thousands": ',a,b,c\na, 10 ," 1,200 ",30\nb,40, -  ,60\n',
    "blank for zero": PLAIN.replace(",0,", ",,"),
    "blank rows and a footnote": PLAIN.replace("\n", "\n,,,\n") + "Source: the survey\n",
    "named totals": ",a,b,c,Total\na,10,1200,30,9\nb,40,0,60,9\nGrand Total,9,9,9,9\n",
    "totals by sum": ",a,b,c,Out\na,10,1200,30,1241\nb,40,0,60,100\nIn,50,1200,90,1340\n",
    "totals first": ",All,a,b,c\nAll,1340,50,1200,90\na,1240,10,1200,30\nb,100,40,0,60\n",
    "unnamed totals": ",a,b,c,\na,10,1200,30,1240\nb,40,0,60,100\n,50,1200,90,1340\n",
    "side table": ",a,b,c,,rank,n\na,10,1200,30,,1,5\nb,40,0,60,,2,6\n,,,,,3,7\n",
    "remarks": ",a,b,c,Remarks\na,10,1200,30,checked\nb,40,0,60,\n",
    "codes beside names": "code,name,a,b,c\n7,a,10,1200,30\n8,b,40,0,60\n",
    "pandas axis names": "target,a,b,c\nsource,,,\na,10,1200,30\nb,40,0,60\n",
}


def periods(*names):
    return {("default", name, *pair): count for name in names for pair, count in MAY.items()}


@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_read_as_the_plain_matrix(tmp_path, form):
    assert read(write(tmp_path / "2024-05.csv", SAME[form]), wide=True) == periods("2024-05-01")


def test_rows_may_be_targets(tmp_path):
    found = read(write(tmp_path / "2024-05.csv", PLAIN), rows_are_targets=True)
    assert {(target, source): count for (_, _, source, target), count in found.items()} == MAY


@pytest.mark.parametrize(
    "text",
    [
        f"May 2024\n{PLAIN}\nTrips in 2024 / 06\n{PLAIN}",
        f"2024-05{PLAIN}2024-06,c,b,a\na,30,1200,10\nb,60,0,40\n",
        "month,from,a,b,c\n2024-06,a,10,1200,30\n,b,40,0,60\n2024-05,a,10,1200,30\n,b,40,0,60\n",
        ",,,,a,b,c\n"
        + "".join(f"9,2024年{m}月,1,a,10,1200,30\n9,2024年{m}月,2,b,40,-,60\n" for m in (6, 5)),
    ],
)
def test_stacked_matrices(tmp_path, text):
    path = write(tmp_path / "export_2025-01-01.csv", text)
    assert read(path, wide=True) == periods("2024-05-01", "2024-06-01")


def test_a_matrix_for_each_file_or_sheet(tmp_path):
    for name in ("matrix_01.csv", "matrix_02.tsv"):
        write(tmp_path / "numbered" / name, PLAIN)
    assert read(tmp_path / "numbered", wide=True) == periods("1", "2")
    book = Workbook()
    for title in ("May 2024", "2024-06"):
        sheet = book.create_sheet(title)
        for row in [["Trips"], [], [None, *"abc"], ["a", 10, 1200, 30], ["b", 40, "-", 60.0]]:
            sheet.append(row)
    book.save(tmp_path / "f.xlsx")
    assert read(tmp_path / "f.xlsx", wide=True) == periods("2024-05-01", "2024-06-01")
    sheet["C5"] = "#REF!"
    book.save(tmp_path / "f.xlsx")
    with pytest.raises(UserError, match=r"\[2024-06\], row 5, under 'b': the count '#REF!'"):
        read(tmp_path / "f.xlsx", wide=True)


def test_numbered_zones_stay_text(tmp_path):
    found = read(write(tmp_path / "7.csv", "Trips\nzone,01,1\n01,5,6\n1,7,8\n"), wide=True)
    assert {key[2:]: count for key, count in found.items()} == {
        ("01", "01"): 5,
        ("01", "1"): 6,
        ("1", "01"): 7,
        ("1", "1"): 8,
    }


def test_a_node_that_once_equals_the_sum_of_the_others_stays(tmp_path):
    write(tmp_path / "1.csv", ",x,y,z\na,1,2,9\nb,4,5,1\n")
    write(tmp_path / "2.csv", ",x,y,z\na,1,2,3\nb,4,5,9\n")
    assert read(tmp_path, wide=True)["default", "2", "b", "z"] == 9


def test_a_total_that_stops_adding_up_is_questioned(tmp_path):
    write(tmp_path / "1.csv", ",x,y,z\na,1,2,3\nb,4,5,9\n")
    write(tmp_path / "2.csv", ",x,y,z\na,1,2,9\nb,4,5,1\n")
    with pytest.raises(UserError, match=r"2\.csv, line 2: the column 'z'.*--totals"):
        read(tmp_path, wide=True)
    assert len(read(tmp_path, wide=True, totals=["none"])) == 12
    assert len(read(tmp_path, wide=True, totals=["z"])) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("40", "?"), "line 3, under 'a': the count '[?]'"),
        (PLAIN.replace("10", "n/a"), "line 2, under 'a': the count 'n/a'"),
        (PLAIN.replace("10,1200", "n/a,?"), "line 2, under 'a': the count 'n/a'"),
        (PLAIN + "c,n/a,n/a,n/a\n", "line 4, under 'a': the count 'n/a'"),
        (PLAIN.replace("\nb", "\nc,n/a,,\nb"), "line 3, under 'a': the count 'n/a'"),
        (PLAIN + "a,1,2,3\n", "line 4: 'a' already has a row"),
        (PLAIN + PLAIN, "line 4: this matrix and the one at .*line 1 are both for 2024-05"),
        ("x,y,z\na,1,2,7\nb,4,5,1\n", "line 2, in a column that has no name"),
        ("a,b,c\n1,2,3\n4,5,6\n", "line 1: the matrix needs names"),
        ("1,2,3\n4,5,6\n7,8,9\n", "line 1: the matrix needs names"),
        ("a,b\nc,d\n", "found no matrix"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path / "2024-05.csv", text), wide=True)


def test_a_matrix_needs_a_period_and_its_option(tmp_path):
    path = write(tmp_path / "trips.csv", PLAIN)
    with pytest.raises(UserError, match="has no period"):
        read(path, wide=True)
    with pytest.raises(UserError, match="--wide"):
        read(path)
