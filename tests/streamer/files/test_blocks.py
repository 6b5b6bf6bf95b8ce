"""Where a text is cut into blocks makes no difference."""

import csv
import io
import random
from collections import Counter

import pytest
from flow_files import read, write

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.formats import delimited, streams

NAMES = ["a", "b c", "Zürich", 'say "x"', "one,two", "up\ndown", "x;y", "東京"]


@pytest.mark.parametrize("seed", range(24))
def test_any_block_size_line_end_and_encoding(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(streams, "BLOCK_SIZE", chance.randint(1, 200))
    monkeypatch.setattr(delimited, "SMALL_BLOCK", chance.randint(1, 50))
    sign, end = chance.choice(",;\t"), chance.choice(["\n", "\r\n", "\r"])
    encoding = chance.choice(["utf-8-sig", "utf-16", "gb18030"])
    rows = [[n % 3, *chance.choices(NAMES, k=2), n + 1] for n in range(40)]
    text = io.StringIO()
    header = [["Trips"], [], ["period", "source", "target", "count"]]
    csv.writer(text, delimiter=sign, lineterminator="\n").writerows(header + rows)
    expected = Counter()
    for period, source, target, count in rows:
        expected["default", str(period), source, target] += count

    def saved(text):
        return write(tmp_path / "f.csv", text.replace("\n", end), encoding)

    assert read(saved(text.getvalue()), encoding=encoding) == expected
    line = text.getvalue().count("\n") + 1
    with pytest.raises(UserError, match=f"line {line}: the count '[?]'"):
        read(saved(text.getvalue() + sign.join("1ax?")), encoding=encoding)


def test_a_line_that_is_no_text_or_has_no_end_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_SIZE", 1000)
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 50_000)
    start = "period,source,target,count\n" + "1,a,x,1\n" * 5000
    with pytest.raises(UserError, match="line 5002: this is not utf-8 text"):
        read(write(tmp_path / "f.csv", start + "1,ü,x,1\n", "cp1252"))
    with pytest.raises(UserError, match="line 5002: this is not cp1252 text"):
        read(write(tmp_path / "f.csv", start + "1,\x81,x,1\n", "latin-1"), encoding="cp1252")
    with pytest.raises(UserError, match="line 5002: it is over the limit of 50,000 bytes"):
        read(write(tmp_path / "f.csv", start + "a" * 60_000))
