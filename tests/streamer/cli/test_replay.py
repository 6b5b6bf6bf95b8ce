import csv
import json
import re
import subprocess
import sys
from importlib.resources import files

import pytest
from flow_files import shifting_days, write, write_days
from jsonschema import Draft202012Validator
from webbench import failing_model

from flowshift.core import Detector, DetectorSettings
from flowshift.streamer.cli.main import main

CHANGE_DAY = "2024-02-10"


@pytest.fixture
def flows(tmp_path):
    return write_days(tmp_path / "flows.csv", shifting_days())


@pytest.fixture
def replay(capsys):
    def run(*words, status=0):
        assert main(["replay", *map(str, words)]) == status
        return capsys.readouterr()

    return run


def events_in(output):
    return [json.loads(line) for line in output.out.splitlines()]


def headline(event):
    return event["id"], event["kind"], event["period"], event["summary"]


@pytest.mark.parametrize("model", ["default", "paper"])
def test_events_are_those_of_the_detector(replay, flows, model):
    detector, expected = Detector(DetectorSettings(model=model)), []
    names = [f"s{n}" for n in range(12)], [f"t{n}" for n in range(12)]
    for day, matrix in shifting_days():
        expected += [event.to_dict() for event in detector.update(day, matrix, *names).events]
    events = events_in(replay(flows, "--json", "--model", model))
    assert list(map(headline, events)) == list(map(headline, expected))
    assert ("change", CHANGE_DAY) in [(event["kind"], event["period"]) for event in events]


def test_every_kind_of_event_fits_the_schema(replay, tmp_path):
    days = list(shifting_days(days=80, change=80))
    days[40][1][:4, :4] *= 4
    days[70][1][:] *= 20
    events = events_in(replay(write_days(tmp_path / "f.csv", days), "--json"))
    assert {event["kind"] for event in events} == {"change", "reverted", "volume"}
    schema = json.loads((files("flowshift.streamer.records") / "alert.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    for event in events:
        Draft202012Validator(schema).validate(event)
        assert event.keys() <= schema["properties"].keys()


def test_single_events_and_matrices_give_the_alerts_of_the_tidy_file(replay, flows, tmp_path):
    singles = ["time,src,dst"]
    for day, matrix in shifting_days():
        rows = [f"s{i}," + ",".join(map(str, row)) for i, row in enumerate(matrix)]
        header = "".join(f",t{j}" for j in range(12))
        write(tmp_path / "wide" / f"{day}.csv", "\n".join([header, *rows]))
        for i, row in enumerate(matrix):
            singles[1:1] = [
                f"{day}T{j:02}:07:00,s{i},t{j}" for j in range(12) for _ in range(row[j])
            ]
    expected = list(map(headline, events_in(replay(flows, "--json"))))
    path = write(tmp_path / "singles.csv", "\n".join(singles))
    for words in ([path, "--every", "1d"], [tmp_path / "wide", "--wide"]):
        assert list(map(headline, events_in(replay(*words, "--json")))) == expected != []


def test_table_and_scores_keep_names_as_text(replay, tmp_path):
    streams = ["=1+1", "[red]\x1b[2J"]
    path = write_days(tmp_path / "f.csv", shifting_days(), streams)
    table = replay(path, "--scores", tmp_path / "scores.csv").out
    assert re.search(rf"\[red\]\\x1b\[2J +{CHANGE_DAY} +{CHANGE_DAY} +change", table)
    assert "\x1b" not in table and "100 periods of 2 streams" in table
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["stream"] for row in rows] == ["'=1+1"] * 50 + [streams[1]] * 50
    assert (rows[40]["period"], float(rows[40]["score"]) > 0) == (CHANGE_DAY, True)
    assert "change" in rows[40]["events"]


def test_sensitivities_are_compared_against_the_truth(replay, flows, tmp_path):
    truth = write(
        tmp_path / "truth.csv", "period,what\n2024-02-09,fair\n2024-02-01,\n2020-01-01,\n"
    )
    output = replay(flows, "--truth", truth, "--false-alert-every", "10000,1000000", "--json")
    assert {event["detected_at"] for event in events_in(output)} == {CHANGE_DAY}
    for row in (
        "One false alert in +10,000 +1,000,000",
        "Incidents found +1 of 2 +1 of 2",
        "Benefit +0.33 +0.33",
        "FAR +0.00 +0.00",
        "2024-02-09 fair +delay 1 +delay 1",
        "not counted: 1",
    ):
        assert re.search(row, output.err), output.err


def test_sensitivities_may_be_times(replay, flows, tmp_path):
    output = replay(flows, "--false-alert-every", "52w, P400D,5000", "--period-length", "1d")
    assert re.search("One false alert in +364d +400d +5,000", output.out)
    truth = write(tmp_path / "truth.csv", CHANGE_DAY)
    assert re.search("One false alert in +default", replay(flows, "--truth", truth).out)


def test_an_incident_that_grows_is_marked_and_is_no_false_alert(replay, tmp_path):
    days = list(shifting_days(days=42, change=42))
    for number in range(40, 42):
        days[number][1][:2, :2] *= 3 if number == 40 else 15
    path, truth = write_days(tmp_path / "f.csv", days), write(tmp_path / "t.csv", CHANGE_DAY)
    output = replay(path, "--truth", truth, "--tolerance", 1).out
    assert re.search("change +[0-9,]+ +Grown: ", output), output
    assert re.search("False alerts +0", output), output


def test_a_model_that_fails_is_reported(replay, flows):
    with failing_model("default", 47):
        output = replay(flows, "--json")
    assert "Stream 'default': The model failed in period 2024-02-17 (FloatingPoint" in output.err
    assert "is learning again" in output.err and "no alerts" not in output.err
    assert events_in(output)


def test_flags_override_the_variables_and_the_config(replay, flows, tmp_path, monkeypatch):
    def has_change(*words):
        return "change" in [event["kind"] for event in events_in(replay(flows, "--json", *words))]

    config = write(tmp_path / "c.toml", "[detector]\nmin_effect = 50\n")
    assert not has_change("--config", config)
    assert has_change("--config", config, "--min-effect", "0.1")
    monkeypatch.setenv("FLOWSHIFT_DETECTOR__MIN_EFFECT", "50")
    assert not has_change()


def test_a_stream_too_short_for_alerts_is_pointed_out(replay, flows):
    output = replay(flows, "--until", "2024-01-03")
    assert "in 2 periods: none" in output.out and "warming up" in output.err


def test_report(replay, flows, tmp_path):
    [event, *_] = events_in(replay(flows, "--json", "--report", tmp_path / "report.html"))
    assert event["id"] in (tmp_path / "report.html").read_text()


def test_mistakes_are_named_and_no_input_is_overwritten(replay, flows):
    before = flows.read_bytes()
    for words, message in (
        ([], "either a FILE or a --topic"),
        ([flows, "--scores", flows], "will not write"),
        ([flows, "--report", flows / "r.html"], "there is no folder"),
        ([flows, "--season", "weekly"], "--season: "),
        ([flows, "--false-alert-every", "100,1"], "--false-alert-every: "),
        ([flows, "--false-alert-every", "7d,soon"], "a whole number, or a time such as"),
        ([flows, "--timezone", "Asia/Tokyo"], "--every"),
        (["--topic", "t", "--wide"], "do not apply"),
    ):
        output = replay(*words, status=2)
        assert message in output.err and not output.out
    assert flows.read_bytes() == before


def test_a_pipe_in_and_only_json_out(replay, flows):
    command = [sys.executable, "-m", "flowshift.streamer", "replay", "-", "--json"]
    done = subprocess.run(command, input=flows.read_bytes(), capture_output=True, check=True)
    assert done.stdout.decode() == replay(flows, "--json").out != ""
