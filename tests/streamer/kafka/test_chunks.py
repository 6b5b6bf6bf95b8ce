import random

import pytest

from flowshift.core import StateError
from flowshift.streamer.kafka import chunks
from flowshift.streamer.store.entries import packed, unpacked


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 8)


def read(records):
    joiner = chunks.Joiner()
    return dict(filter(None, (joiner.add(*record) for record in records)))


@pytest.mark.parametrize("seed", range(50))
def test_the_last_values_come_back_however_far_compaction_has_got(seed):
    chance, log, latest = random.Random(seed), [], {}
    for _ in range(30):
        key = chance.choice(["a", "a/b", "1/東"])
        value = None if chance.random() < 0.2 else chance.randbytes(chance.randrange(40))
        log += chunks.split(key, value, len(latest.get(key) or b""))
        latest[key] = value
    last = {key: place for place, (key, _) in enumerate(log)}
    partly = [
        each for place, each in enumerate(log) if last[each[0]] == place or chance.random() < 0.5
    ]
    assert read(log) == read(partly) == latest

    left = [value for value in dict(log).values() if value is not None]
    assert len(left) == sum(max(-(-len(v) // 8), 1) for v in latest.values() if v is not None)


def test_any_damage_is_noticed():
    def opened(records):
        if isinstance(value := read(records)["key"], StateError):
            raise value
        return unpacked(value)

    records = list(chunks.split("key", packed(bytes(range(30)))))
    assert opened(records) == bytes(range(30))
    for place, (key, value) in enumerate(records):
        for damaged in (value[:-1], value[:2], bytes([value[0] ^ 2]) + value[1:]):
            with pytest.raises(StateError):
                opened([*records[:place], (key, damaged), *records[place + 1 :]])
    assert "chunk 1 of 6 is missing" in str(read(records[1:])["key"])


def test_records_of_other_programs_are_passed_over():
    assert read([(None, b"x"), (b"hello", b"x"), (b"\xff/a", b"x"), ("²/a".encode(), b"")]) == {}
