import re
from pathlib import Path

STREAMER = Path(__file__).parents[3] / "streamer"


def packages_with(pattern):
    paths = (path for path in STREAMER.rglob("*.py") if re.search(pattern, path.read_bytes()))
    return {path.relative_to(STREAMER).parts[0] for path in paths}


def test_only_the_store_speaks_sql():
    # `files` sorts input that is too large for memory in a temporary database of its own.
    sql = rb"\b(SELECT|INTO|DELETE FROM|PRAGMA)\b|\.execute(many|script)?\("
    assert packages_with(sql) - {"files"} == {"store"}


def test_the_ways_out_know_no_sqlite():
    assert packages_with(rb"sqlite3") & {"store", "web", "alerts", "kafka"} == {"store"}
