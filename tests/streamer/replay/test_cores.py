"""A replay on several cores gives what one core gives, and ends cleanly however it ends."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date

import numpy as np
import pandas as pd
import psutil
import pytest
from flow_files import shifting_days, write
from webbench import failing_model

from flowshift.core import FlowError, detect
from flowshift.core.detector import compile_kernels
from flowshift.streamer.cli.main import main
from flowshift.streamer.common import workers
from flowshift.streamer.records import names
from flowshift.streamer.replay import scheduling
from flowshift.streamer.replay.scheduling import WORKER_SECONDS
from flowshift.streamer.replay.tasks import ReplayTask


@pytest.fixture(scope="module")
def frame():
    """With changes, an incident that ends, a stream too short to warm up, and absurd dates."""
    streams = {f"é{n}" if n % 2 else f"s{n}": list(shifting_days(n, 36, 30)) for n in range(3)}
    streams["long"] = list(shifting_days(7, 90, 80))
    streams["long"][50][1][:4, :4] *= 5
    streams["short"] = list(shifting_days(8, 3))
    streams["late"] = [*streams["s0"], *((date(2200, 1, n), np.ones((2, 2))) for n in range(1, 13))]
    compile_kernels()  # or only the first replay would say that it compiles
    rows = (
        (str(day), f"s{i}", f"t{j}", count, stream)
        for stream, days in streams.items()
        for day, matrix in days
        for (i, j), count in np.ndenumerate(matrix[:8, :8])
    )
    return pd.DataFrame(rows, columns=["period", "source", "target", "count", "stream"])


@pytest.fixture
def outputs(frame, tmp_path, capsysbinary, monkeypatch):
    """All that a replay writes."""
    monkeypatch.setattr(scheduling, "WORKER_SECONDS", 1e-9)
    frame.to_csv(tmp_path / "f.csv", index=False)
    truth = write(tmp_path / "t.csv", "period,stream\n2024-01-31,s0\n2024-02-20,long\n")

    def run(*words):
        given = tmp_path / "f.csv", "--truth", truth, "--scores", tmp_path / "s.csv", *words
        status = main(["replay", *map(str, given)])
        return status, *capsysbinary.readouterr(), (tmp_path / "s.csv").read_bytes()

    return run


@pytest.fixture
def in_a_thread(monkeypatch, tmp_path):
    """The worker is a thread, which starts at once and sees the test's patches."""

    @contextmanager
    def pool(count):
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as threads:
            started.append(count)
            yield threads, tmp_path / folder

    started = []
    monkeypatch.setattr(workers, "worker_pool", pool)
    monkeypatch.setattr(scheduling, "WORKER_SECONDS", 1e-9)
    return started


def test_workers_give_the_very_output_of_one_core(outputs, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2e9)  # which the report shows
    monkeypatch.setattr("flowshift.streamer.web.report._MOST_SECONDS", 60)  # so searches converge
    monkeypatch.setattr("flowshift.streamer.web.report._SEARCH_SECONDS", 6000)
    words = "--json", "--min-effect", "0.1,5", "--report", tmp_path / "r.html"
    alone, report = outputs(*words, "--jobs", 1), (tmp_path / "r.html").read_bytes()
    monkeypatch.setattr(ReplayTask, "run", lambda *_: False)  # in this process
    assert outputs(*words, "--jobs", 2) == alone
    assert (tmp_path / "r.html").read_bytes() == report
    assert b"reverted" in alone[1] and b"Left out 12" in alone[2] and b"'short'" in alone[2]


def test_so_do_the_table_and_the_notes_of_a_failure(outputs, in_a_thread):
    with failing_model("s2", 25):
        alone = outputs("--min-effect", "0.1,5", "--jobs", 1)
        assert outputs("--min-effect", "0.1,5", "--jobs", 3) == alone
    assert in_a_thread == [2] and b"(sensitivity 2)" in alone[2]


@pytest.mark.parametrize("words", [[], ["--json"]])
def test_quiet_periods_need_not_be_passed_on(frame, tmp_path, capsys, in_a_thread, words):
    frame.to_csv(tmp_path / "f.csv", index=False)
    found = []
    for jobs in "12":
        assert main(["replay", str(tmp_path / "f.csv"), "--jobs", jobs, *words]) == 0
        found.append(capsys.readouterr())
    assert found[0] == found[1] and "rose" in found[0].out and in_a_thread == [1]


def test_a_bad_period_stops_it_at_the_same_place(outputs, tmp_path, in_a_thread, monkeypatch):
    monkeypatch.setattr(names, "MAX_PAIRS", 25_000)
    with (tmp_path / "f.csv").open("a") as file:
        file.writelines(f"2024-02-03,a{n % 200},b{n // 200},1,s2\n" for n in range(25_000))
    alone = outputs("--json", "--jobs", 1)
    assert outputs("--json", "--jobs", 2) == alone
    assert alone[0] == 2 and b'"stream":"s2"' in alone[1] and b"over the limit" in alone[2]


def test_detect(frame, in_a_thread):
    alone, shared = detect(frame, jobs=1), detect(frame, jobs=2)
    for name in ("events", "scores", "segments"):
        pd.testing.assert_frame_equal(getattr(shared, name), getattr(alone, name))
    assert shared.segment(stream="long").to_bytes() == alone.segment(stream="long").to_bytes()
    assert in_a_thread == [1]
    with pytest.raises(FlowError, match="jobs"):
        detect(frame, jobs=0)


def test_no_worker_starts_for_little_work_or_for_one_stream(frame, in_a_thread, monkeypatch):
    detect(frame[frame["stream"] == "long"], jobs=4)
    monkeypatch.setattr(scheduling, "WORKER_SECONDS", WORKER_SECONDS)
    detect(frame, jobs=4)
    assert not in_a_thread


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_affinity_is_kept_to():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert workers.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, cores)


# The parent leaves all the work to a worker, and prints a line once that has been started.
WAITS = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job ignores
from flowshift.streamer.cli.main import main
from flowshift.streamer.pipeline import runner
from flowshift.streamer.replay import scheduling, tasks
scheduling.WORKER_SECONDS, runner.prepare_kernels = 1e-9, lambda say: None
tasks.ReplayTask.run = lambda *_: print(flush=True)
sys.exit(main(["replay", sys.argv[1], "--jobs", "2"]))
"""


@pytest.mark.parametrize("end", ["Ctrl-C", "worker killed", "parent killed"])
def test_nothing_is_left_behind(frame, tmp_path, end):
    frame.to_csv(tmp_path / "f.csv", index=False)
    (folder := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", WAITS, tmp_path / "f.csv"],
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        (worker,) = (each for each in children if "--process-name" in each.cmdline())
        assert list(folder.iterdir())
        if end == "Ctrl-C":
            os.killpg(parent.pid, signal.SIGINT)
        else:
            (worker if end == "worker killed" else parent).kill()
        errors = parent.communicate(timeout=60)[1]  # which ends once no process is left to write
    status = parent.returncode
    assert not list(folder.iterdir())
    if end == "Ctrl-C":
        assert (status, errors) == (130, "")
    elif end == "worker killed":
        assert status == 2 and errors.startswith("flowshift: a worker process died")
        assert errors.count("\n") == 1
