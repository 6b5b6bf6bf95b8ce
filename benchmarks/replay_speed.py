"""Times whole `flowshift replay` processes, beside pandas with ruptures' KernelCPD.

python benchmarks/replay_speed.py [--data FOLDER] [--gib SIZE]

FOLDER holds NAME/flows.csv.gz for recorded streams. --gib replays a shuffled table of that size.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

# Each period as a vector of its pairs' shares: the usual way to hand such a file to ruptures.
PEER = """
import sys
import numpy as np, pandas as pd, ruptures
rows = pd.read_csv(sys.argv[1], dtype={"source": str, "target": str})
table = rows.pivot_table("count", "period", ["source", "target"], "sum", fill_value=0).to_numpy()
signal = np.sqrt(table / table.sum(axis=1, keepdims=True))
print(ruptures.KernelCPD("rbf", min_size=2).fit(signal).predict(pen=3))
"""
SHAPES = {"10,000 x 10 x 10": (10_000, 10), "2,500 x 20 x 20": (2_500, 20)}
SHAPES |= {"400 x 50 x 50": (400, 50)}


def write_table(path: Path, periods: int, side: int, shuffled: bool = False) -> None:
    """Hourly counts with a change half way, written a million rows at a time."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    random = np.random.default_rng(0)
    rates = np.outer(*random.gamma(4, 1.5, (2, side)))
    hours = pa.array(
        np.datetime_as_string(np.datetime64("2020-01-01T00:00") + 60 * np.arange(periods))
    )
    sources, targets = (pa.array([f"{kind}-{n}" for n in range(side)]) for kind in ("from", "to"))
    total = periods * side * side
    with path.open("wb") as file:
        file.write(b"period,source,target,count\n")
        for start in range(0, total, 10**6):
            cells = np.arange(start, min(start + 10**6, total))
            if shuffled:  # a large prime's multiples visit every cell once
                cells = cells * 1_000_000_007 % total
            hour, row, column = np.unravel_index(cells, (periods, side, side))
            moved = (hour >= periods // 2) & (row < side // 4) & (column < side // 4)
            counts = random.poisson(rates[row, column] * np.where(moved, 2, 1))
            columns = [hours.take(hour), sources.take(row), targets.take(column), counts]
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns, list("abcd")), file, options)


def made(folder: str, *shape: int) -> Path:
    """Written by another process, because a child's peak memory counts its parent's."""
    path = Path(folder, "flows.csv")
    call = f"from replay_speed import *; write_table(Path({str(path)!r}), *{shape})"
    subprocess.run([sys.executable, "-c", call], cwd=Path(__file__).parent, check=True)
    return path


def measure(*command: object, repeats: int = 2) -> tuple[float, float, int]:
    """Wall seconds, CPU seconds and peak MiB of the quickest run."""
    runs = []
    for _ in range(repeats):
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        cpu = usage.ru_utime + usage.ru_stime
        runs.append((time.perf_counter() - started, cpu, usage.ru_maxrss // 1024))
    return min(runs)


def replay(path: Path, repeats: int = 2) -> tuple[float, float, int]:
    return measure("-m", "flowshift.streamer", "replay", path, "--json", repeats=repeats)


def show(name: str, run: tuple[float, float, int], remark: str = "") -> None:
    print(f"{name:38} {run[0]:7.2f} s {run[1]:7.2f} s CPU {run[2]:6,} MiB  {remark}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--gib", type=float)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if arguments.gib:
            path = made(folder, int(arguments.gib * 2**30 / 36 / 200**2), 200, True)
            show(f"{path.stat().st_size / 2**30:.1f} GiB, shuffled", replay(path, 1))
            return
        show("small, 100 x 20 x 20", replay(made(folder, 100, 20), 3))
        for name, shape in SHAPES.items():
            path = made(folder, *shape)
            ours, peer = replay(path), measure("-c", PEER, path)
            ratios = f"{peer[0] / ours[0]:.1f}x as fast, {peer[1] / ours[1]:.1f}x by CPU"
            show(f"a million rows, {name}", ours, ratios)
            show("  pandas and KernelCPD", peer)
    for path in sorted(arguments.data.glob("*/flows.csv.gz")) if arguments.data else ():
        show(path.parent.name, replay(path, 1))


if __name__ == "__main__":
    main()
