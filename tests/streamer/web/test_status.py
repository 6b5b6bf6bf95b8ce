import json

from webbench import (
    AWKWARD_STREAM,
    TOKEN,
    edit_status,
    events_of,
    failing_model,
    matrices,
    record,
    run,
    serving,
)

from flowshift.streamer.cli import status
from flowshift.streamer.cli.main import main


def test_each_stream_gets_a_line(address, recorded, capsys):
    assert main(["status", "--url", address]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split() == ["broken", "stopped", "the", "saved", "state", "is", "damaged"]
    assert lines[2].split()[:3] == ["changed", "changed", "2024-02-15"]
    assert any(lines[2].endswith(e.summary) for e in events_of(recorded.results["changed"]))
    assert lines[3].startswith(AWKWARD_STREAM)
    assert lines[-1] == "Streams: 1 stopped, 2 changed, 1 silent, 1 warming up, 1 steady."


def test_a_model_that_failed_is_named(tmp_path, capsys):
    with failing_model("s", 20):
        record(tmp_path / "store", run("s", matrices(22)))
    with serving(tmp_path / "store") as url:
        main(["status", "--url", url])
    line = capsys.readouterr().out.splitlines()[1]
    assert "warming up" in line and "failed in period 2024-01-21 (FloatingPointError" in line


def test_a_long_list_is_cut_short_unless_all_is_asked_for(address, capsys, monkeypatch):
    monkeypatch.setattr(status, "_FIRST_STREAMS", 2)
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


def test_a_missing_token_or_daemon_is_explained(recorded, capsys):
    with serving(recorded.path, {"token": TOKEN}) as url:
        assert main(["status", "--url", url]) == 2
    assert "FLOWSHIFT_WEB__TOKEN" in capsys.readouterr().err
    assert main(["status", "--url", url]) == 2
    assert f"no daemon answers at {url}" in capsys.readouterr().err
