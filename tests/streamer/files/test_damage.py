"""Whatever a file holds, reading it gives flows or a UserError."""

import contextlib
import os
import random

import pytest
from flow_files import read

from flowshift.streamer.common.errors import UserError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
SAMPLES = {
    "long.csv": 'T\ndate,from,to,count,stream\n1/13/2024,a,x,"1,200",s\n2024-01-14,b,y,-,s\n',
    "bare.txt": "# c\n2024-01-13 a x 1\n2024-01-14T10:00 b y 2.5\n",
    "2024-05.csv": "May 2024\n,a,b,Total\na,1,2,3\nb,-,5,5\nIn,1,7,8\n\n2024-06\n,a,b\na,1,2\n",
    "stacked.tsv": "month\tfrom\tx\ty\n2024-05\ta\t1\t2\n\tb\t3\t4\n2024-06\ta\t1,5\t2\n",
    "f.jsonl": '{"period":1714568400,"source":"a","target":7,"count":1}\n' * 2,
}
SPLINTERS = [*',;\t\n\r" -./:#0159aT{}[]\0²٣', "", "", "\ufeff", "Total", "9" * 30, "1e999", "null"]
OPTIONS = [
    {},
    {"wide": True},
    {"every": "1h", "timezone": "Asia/Tokyo"},
    {"skip_bad_rows": True},
    {"need_periods": False},
    {"no_header": True},
    {"rows_are_targets": True, "skip_bad_rows": True, "target_column": ["2"]},
    {"source_column": ["2"], "target_column": ["3"], "period_column": ["1+4"]},
    {"date_format": "epoch", "every": "1d"},
]


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text(tmp_path, name):
    chance = random.Random(name)
    for _ in range(ROUNDS):
        text = SAMPLES[name]
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(SPLINTERS) + text[at + chance.choice([0, 1, 3, 20]) :]
        (tmp_path / name).write_bytes(text.encode())
        with contextlib.suppress(UserError):
            flows = read(tmp_path / name, **chance.choice(OPTIONS))
            assert all(all(key) and 0 < count < float("inf") for key, count in flows.items())
