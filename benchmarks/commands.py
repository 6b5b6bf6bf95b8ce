"""Made-up flow files, and the timing of whole processes that read them."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

FLOWSHIFT = "-m", "flowshift.streamer"


class Run(NamedTuple):
    wall: float
    cpu: float  # with its workers'
    mib: int  # the peak of its largest process
    output: bytes


def measure(*command: object, repeats: int = 2, env: dict[str, str] | None = None) -> Run:
    """The quickest run of Python with these arguments."""
    # An installed package has its bytecode, so a checkout may keep it too.
    runs, env = [], os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (env or {})
    for _ in range(repeats):
        started, words = time.perf_counter(), [sys.executable, *map(str, command)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, env=env) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        cpu = usage.ru_utime + usage.ru_stime
        runs.append(Run(time.perf_counter() - started, cpu, usage.ru_maxrss // 1024, output))
    return min(runs)


def show(name: str, run: Run, remark: str = "") -> None:
    print(
        f"{name:52} {run.wall:6.2f} s {run.cpu:6.2f} s CPU {run.mib:6,} MiB  {remark}", flush=True
    )


def apart(write, path: Path, *arguments, **keywords) -> Path:
    """Has another process write the file, because a child's peak memory counts its parent's."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write, path, *arguments, **keywords).result()
    return path


def write_mesh(path: Path, periods: int, pairs: int, streams: int = 1, seed: int = 0) -> None:
    """Calls a minute among services, in time order, as CSV or Parquet.

    Pairs are uneven, follow the day, and have no row when they are idle. Short-lived workers come
    and go, and in the last quarter one service's calls triple for half an hour.
    """
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    random, side = np.random.default_rng(seed), max(pairs // 5, 10)
    callers, callees = np.divmod(np.sort(random.choice(side**2, pairs, replace=False)), side)
    usual = random.lognormal(3.5, 1.5, (streams, pairs))
    minutes = np.arange(periods)[:, None, None]
    rates = usual * (1 + 0.5 * np.sin(2 * np.pi * (minutes / 1440 + callers / (8 * side))))
    rates *= random.gamma(200, 1 / 200, rates.shape)
    rates[3 * periods // 4 :][:30, :, callers == callers[usual[0].argmax()]] *= 3
    rates[np.arange(periods) % 180 >= 30, :, 0] = 0  # the workers' pair
    counts = random.poisson(rates)
    minute, stream, pair = counts.nonzero()
    names = [f"svc-{n}" for n in range(side)] + [f"worker-{n}" for n in range(periods // 180 + 1)]
    times = np.datetime64("2026-03-02T00:00:00") + 60 * np.arange(periods)
    table = pa.table(
        {
            "period": pa.array(times, pa.timestamp("s", "UTC")).take(minute),
            "source": pa.array(names).take(np.where(pair, callers[pair], side + minute // 180)),
            "target": pa.array(names).take(callees[pair]),
            "count": counts[minute, stream, pair],
            "stream": pa.array([f"site-{n}" for n in range(streams)]).take(stream),
        }
    ).select(range(4 + (streams > 1)))
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path)
    else:
        texts = pa.array(np.datetime_as_string(times, timezone="UTC")).take(minute)
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(table.set_column(0, "period", texts), path, options)
