"""Which stream leaves memory when another needs the room."""

from types import SimpleNamespace
from unittest.mock import Mock

from flowshift.streamer.daemon import streams as module
from flowshift.streamer.daemon.instance import Instance
from flowshift.streamer.settings import Settings


def test_idle_streams_leave_first_and_then_the_one_that_is_needed_last(monkeypatch):
    clock, settings = SimpleNamespace(monotonic=lambda: now), Settings(stream_memory=5 << 20)
    monkeypatch.setattr(module, "time", clock)
    instance = Instance(settings, *[None] * 6)
    for number in range(2):
        instance.partitions[number] = module.Streams(Mock(), Mock(), settings, None)
    for now, name in ((0, "idle"), (1000, "a"), (1001, "b"), (1002, "c"), (1003, "d")):
        instance.partitions[now % 2].keep(name, Mock(nbytes=1 << 20, detector=Mock(periods=9)))

    def left_after(mebibytes):
        instance.make_room(mebibytes << 20)
        return {name for each in instance.partitions.values() for name in each.loaded}

    assert left_after(0) == {"idle", "a", "b", "c", "d"}
    assert left_after(1) == {"a", "b", "c", "d"}
    assert left_after(3) == {"a", "b"}
