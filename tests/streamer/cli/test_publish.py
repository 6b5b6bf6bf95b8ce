"""Publishing, the producer helper and the replay of a topic, on the real broker."""

import json
import subprocess
import time

import numpy as np
import pytest
from flow_files import pairs_of, shifting_days, write, write_days
from programs import require

from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import instant
from flowshift.streamer.cli.main import main
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.kafka.clients import new_admin, new_producer
from flowshift.streamer.kafka.topics import Topics
from flowshift.streamer.producer import FlowProducer
from flowshift.streamer.records.encode import encode_period
from flowshift.streamer.replay.topic import TopicPeriods
from flowshift.streamer.settings import Settings


@pytest.fixture
def settings(kafka):
    return Settings(bootstrap_servers=kafka)


@pytest.fixture
def command(kafka, name, capsys):
    def run(*words, status=0):
        assert main([*map(str, words), "--bootstrap-servers", kafka, "--topic", name]) == status
        return capsys.readouterr()

    return run


def topic_periods(settings, topic, **options):
    refusals = []
    with TopicPeriods(settings, topic, FileOptions(**options)) as periods:
        return list(periods.read(refusals.append, lambda done: None)), refusals


@pytest.mark.parametrize("form", [[], ["--binary"]])
def test_a_topic_replays_as_its_file_and_joins_no_group(
    command, settings, name, tmp_path, capsys, form
):
    path = write_days(tmp_path / "f.csv", shifting_days(), ["east", "west"])
    Topics(settings).ensure(name, 3)
    assert "Sent 100 periods" in command("publish", path, *form).err
    main(["replay", str(path), "--json"])
    expected = capsys.readouterr().out.splitlines()
    with new_admin(settings) as admin:
        groups = {group["group_id"] for group in admin.list_groups()}
        found = command("replay", "--json").out.splitlines()
        new_groups = {group["group_id"] for group in admin.list_groups()} - groups
    assert sorted(found) == sorted(expected) != []
    assert not [group for group in new_groups if not group.startswith("test-")]  # other tests' own


def test_another_client_reads_the_records_at_their_pace(command, kafka, name, tmp_path):
    path = write(tmp_path / "f.csv", "period,source,target,count\n2,b,y,0.5\n1,a,x,3\n")
    started = time.time()
    command("publish", path, "--stream", "east", "--pace", "0.3")
    kcat = [require("kcat"), "-b", kafka, "-t", name, "-C", "-e", "-q", "-J"]
    first, second = map(json.loads, subprocess.check_output(kcat, timeout=60).splitlines())
    assert (first["key"], first["payload"]) == ("east", '{"period":1,"flows":[["a","x",3]]}')
    assert second["payload"] == '{"period":2,"flows":[["b","y",0.5]]}'
    assert second["ts"] / 1000 >= started + 0.29


def test_a_bad_file_publishes_nothing(command, tmp_path):
    path = write(tmp_path / "f.csv", "period,source,target,count\n1,a,x,3\n2,a,x,?\n")
    assert "line 3" in command("publish", path, status=2).err
    assert "there is no topic" in command("replay", status=2).err


@pytest.mark.parametrize("binary", [False, True])
def test_a_period_over_the_brokers_limit_arrives_whole(settings, name, binary):
    flows = Flows.from_matrix(np.random.default_rng(0).random((400, 300)))
    with FlowProducer(settings.bootstrap_servers, name, binary=binary) as producer:
        producer.send(1, flows)
    [(_, _, found, _)], refusals = topic_periods(settings, name)
    assert producer.records > 1 and not refusals
    assert pairs_of(found) == pairs_of(flows)


def test_a_refusal_by_the_broker_is_raised(settings, name):
    Topics(settings).ensure(name, 1, {"max.message.bytes": "1000"})
    flows = Flows.from_matrix(np.random.default_rng(0).random((30, 30)))
    with pytest.raises(UserError, match="did not take"), FlowProducer(settings, name) as producer:
        producer.send(1, flows)


def test_a_window_with_bad_and_aborted_records(settings, name):
    Topics(settings).ensure(name, 1, {"retention.ms": "-1"})
    days = [day for day, _ in shifting_days(days=12)]
    flows = Flows.from_triples([("a", "x", 1)])
    producer = new_producer(settings, transactional_id=name)
    producer.init_transactions()
    for stream, finish in (("kept", "commit_transaction"), ("aborted", "abort_transaction")):
        producer.begin_transaction()
        for number, day in enumerate(days):
            sent = {"timestamp_ms": instant(day) // 1000}
            producer.send(name, encode_period(day, flows)[0], stream.encode(), **sent)
            producer.send(name, encode_period(number, flows)[0], b"numbered", **sent)
            if number in (0, 6):
                producer.send(name, b"junk", stream.encode(), **sent)
        producer.flush()
        getattr(producer, finish)()
    producer.close()
    periods, refusals = topic_periods(settings, name, since=days[5], until=days[7])
    expected = [("kept", days[5]), ("numbered", 5), ("kept", days[6]), ("numbered", 6)]
    assert [each[:2] for each in periods] == expected
    assert len(refusals) == 1 and "not JSON" in refusals[0]  # the first lies before the window
