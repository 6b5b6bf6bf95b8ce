import json

from webbench import (
    AWKWARD_STREAM,
    TOKEN,
    edit_status,
    events_of,
    failing_model,
    first_change,
    matrices,
    record,
    run,
    serving,
)

from flowshift.streamer.cli import status
from flowshift.streamer.cli.main import main


def test_what_is_open_comes_first_and_each_stream_gets_a_line(address, recorded, capsys):
    assert main(["status", "--url", address]) == 0
    count, incidents, streams, _ = parts = capsys.readouterr().out.split("\n\n")
    assert count == "Open incidents: 3, of which 3 critical."
    rows = [line.split()[:3] for line in incidents.splitlines()[1:]]
    assert rows == [["critical", "2", "h"]] + [["critical", "6", "days"]] * 2
    assert incidents.splitlines()[2].split()[4] == first_change(recorded.results["changed"]).id
    lines = streams.splitlines()
    assert lines[1].split() == ["broken", "stopped", "the", "saved", "state", "is", "damaged"]
    assert lines[2].split()[:3] == ["changed", "changed", "2024-02-15"]
    assert any(lines[2].endswith(e.summary) for e in events_of(recorded.results["changed"]))
    assert lines[3].startswith(AWKWARD_STREAM)
    assert parts[-1] == "Streams: 1 stopped, 2 changed, 1 silent, 1 warming up, 1 steady.\n"


def test_a_model_that_failed_is_named(tmp_path, capsys):
    with failing_model("s", 20):
        record(tmp_path / "store", run("s", matrices(22)))
    with serving(tmp_path / "store") as url:
        main(["status", "--url", url])
    line = capsys.readouterr().out.splitlines()[3]
    assert "warming up" in line and "failed in period 2024-01-21 (FloatingPointError" in line


def test_a_long_list_is_cut_short_unless_all_is_asked_for(address, capsys, monkeypatch):
    monkeypatch.setattr(status, "_FIRST_ROWS", 2)
    monkeypatch.setattr(status, "_PAGE_SIZE", 4)
    main(["status", "--url", address])
    assert "The first 2 of 6" in capsys.readouterr().out
    main(["status", "--url", address.removeprefix("http://"), "--json"])
    assert len({json.loads(line)["name"] for line in capsys.readouterr().out.splitlines()}) == 6


def test_names_cannot_steer_the_terminal(tmp_path, capsys):
    edit_status(tmp_path / "store", "[red]a\x1b[2J\n:smile:", error="\x1b]0;b\x07")
    with serving(tmp_path / "store") as url:
        main(["status", "--url", url])
    printed = capsys.readouterr().out
    assert r"[red]a\x1b[2J\n:smile:" in printed
    assert "\x1b" not in printed


def test_a_daemon_that_is_not_watching_says_so(recorded, capsys):
    with serving(recorded.path, readiness=lambda: "waiting for Kafka") as url:
        main(["status", "--url", url])
    assert "not ready: waiting for Kafka" in capsys.readouterr().err


def test_a_missing_token_or_daemon_is_explained(recorded, capsys):
    with serving(recorded.path, {"token": TOKEN}) as url:
        assert main(["status", "--url", url]) == 2
    assert "FLOWSHIFT_WEB__TOKEN" in capsys.readouterr().err
    assert main(["status", "--url", url]) == 2
    assert f"no daemon answers at {url}" in capsys.readouterr().err
