import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from flowshift.streamer.cli.main import main
from flowshift.streamer.files.reader import read_flows
from flowshift.streamer.simulation.scenarios import SCENARIOS
from flowshift.streamer.simulation.traffic import simulate


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        try:
            assert main(shlex.split(line)) == status
        except SystemExit as refusal:
            assert refusal.code == status
        return capsys.readouterr()

    return command


def triples(flows):
    ends = zip(flows.rows, flows.columns, flows.counts, strict=True)
    return {(flows.sources[r], flows.targets[c]): count for r, c, count in ends if count}


@pytest.mark.parametrize("file", ["flows.csv", "flows.parquet"])
@pytest.mark.parametrize("name", ["network", "payments"])
def test_the_file_reads_back_as_the_stream(run, name, file):
    run(f"simulate {name} --periods 40 --sources 20 --seed 5 -o {file}")
    stream = simulate(replace(SCENARIOS[name], periods=40, sources=20), 5)
    with read_flows([file]) as history:
        read = [(period, triples(flows)) for _, period, flows in history]
    assert read == list(zip(stream.periods, map(triples, stream.flows), strict=True))


def test_without_a_file_the_same_flows_are_printed(run):
    run("simulate paper-2 -o flows.csv")
    assert run("simulate paper-2").out == Path("flows.csv").read_text()


@pytest.mark.parametrize(
    ("scenario", "model"),
    [
        ("paper-3", "paper"),
        ("counts --periods 200 --changes 2 --kinds burst --strength 8", "default"),
    ],
)
def test_replay_finds_the_changes_of_the_truth_file(run, scenario, model):
    run(f"simulate {scenario} -o flows.csv --truth truth.csv")
    printed = run(f"replay flows.csv --truth truth.csv --model {model} --json")
    events = map(json.loads, printed.out.splitlines())
    starts = {line.split(",")[0] for line in Path("truth.csv").read_text().splitlines()[1:]}
    assert len(starts) == 2
    assert starts <= {str(event["period"]) for event in events if event["kind"] == "change"}
    assert re.search(r"Incidents found\D+2 of 2", printed.err)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("paper-1 --changes 0", "--changes does not apply"),
        ("--periods 20", "room for 1 changes"),
        ("--sources 1", "must be from 2"),
        ("--strength nan", "must be from 1.05"),
        ("--kinds block,flood", "'flood' is not one of"),
        ("--sources 100000 --targets 100000", "the limit is 10,000,000"),
        ("-o flows.xlsx", "must end in .csv or .parquet"),
        ("-o missing/flows.csv", "there is no folder"),
        ("-o flows.csv --truth ./flows.csv", "must be two files"),
    ],
)
def test_bad_requests_are_explained_and_write_nothing(run, tmp_path, words, message):
    assert message in run(f"simulate {words}", status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flag", ["--output", "--truth"])
def test_a_file_is_replaced_only_when_forced(run, flag):
    mine = Path("mine.csv")
    mine.write_text("my data")
    assert "--force" in run(f"simulate paper-1 {flag} mine.csv", status=2).err
    assert mine.read_text() == "my data"
    run(f"simulate paper-1 {flag} mine.csv --force")
    assert mine.read_text().startswith("period,")


def test_help_loads_no_heavy_library():
    call = [sys.executable, "-X", "importtime", "-m", "flowshift.streamer", "simulate", "--help"]
    done = subprocess.run(call, capture_output=True, text=True, check=True)
    assert "paper-4" in done.stdout
    assert not re.search(r"numpy|pyarrow|pydantic", done.stderr)
