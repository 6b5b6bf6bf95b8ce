"""Times whole `flowshift replay` processes: beside an earlier release, on one core and on all, and
beside pandas with ruptures' KernelCPD.

python benchmarks/replay_speed.py [--release CHECKOUT] [--data FOLDER] [--only PART] [--gib SIZE]

CHECKOUT holds that release's core/ and streamer/, and its dependencies must be installed. FOLDER
holds NAME/flows.csv.gz for recorded streams. --gib only replays a shuffled table of that size.
Exits with 1 if several cores give other output than one.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import FLOWSHIFT, Run, apart, measure, show, write_mesh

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


def replay(path: Path, *options: object, **how) -> Run:
    return measure(*FLOWSHIFT, "replay", path, "--json", *options, **how)


def ratios(ours: Run, other: Run) -> str:
    return f"{other.wall / ours.wall:.1f}x as fast, {other.cpu / ours.cpu:.1f}x by CPU"


def weeks(folder: Path, release: Path | None) -> None:
    """The two take turns, so that other load falls on both."""
    if release:
        (folder / "flowshift").mkdir()
        for name in ("core", "streamer"):
            (folder / "flowshift" / name).symlink_to((release / name).resolve())
    versions = [{}, {"PYTHONPATH": str(folder)}][: 1 + bool(release)]
    for env in versions:  # compiles, if need be
        replay(apart(write_table, folder / "flows.csv", 100, 20), repeats=1, env=env)
    for name in ("Parquet", "CSV"):
        path = apart(write_mesh, folder / f"flows.{name.lower()}", 18 * 1440, 300)
        rounds = [[replay(path, repeats=1, env=env) for env in versions] for _ in range(2)]
        ours, *earlier = map(min, zip(*rounds, strict=True))
        show(f"18 days of minutes, 300 pairs, {name}", ours, *(ratios(ours, e) for e in earlier))
        for run in earlier:
            show("  the earlier release", run)


def cores(folder: Path) -> None:
    shapes = {
        "16 streams of 2 days, 100 pairs": (2 * 1440, 100, 16),
        "400 streams of an hour, 30 pairs": (60, 30, 400),
        "1 stream of 7 days, 4 sensitivities": (7 * 1440, 100, 1),
    }
    for name, shape in shapes.items():
        path = apart(write_mesh, folder / "flows.parquet", *shape)
        options = ["--min-effect", "0.1,0.2,0.3,0.5"] if shape[-1] == 1 else []
        shared, alone = (replay(path, *options, *jobs, repeats=1) for jobs in ([], ["--jobs", 1]))
        if shared.output != alone.output:
            sys.exit(f"{name}: several cores gave other events than one")
        show(name, shared, ratios(shared, alone))
        show("  --jobs 1", alone)


def beside_peer(folder: Path) -> None:
    path = folder / "flows.csv"
    show("small, 100 x 20 x 20", replay(apart(write_table, path, 100, 20), repeats=3))
    for name, shape in SHAPES.items():
        ours, peer = replay(apart(write_table, path, *shape)), measure("-c", PEER, path)
        show(f"a million rows, {name}", ours, ratios(ours, peer))
        show("  pandas and KernelCPD", peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", choices=["weeks", "cores", "peer"])
    parser.add_argument("--gib", type=float)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.gib:
            periods = int(arguments.gib * 2**30 / 36 / 200**2)
            path = apart(write_table, folder / "flows.csv", periods, 200, shuffled=True)
            show(f"{path.stat().st_size / 2**30:.1f} GiB, shuffled", replay(path, repeats=1))
            return
        parts = {
            "weeks": partial(weeks, release=arguments.release),
            "cores": cores,
            "peer": beside_peer,
        }
        for name, part in parts.items():
            if arguments.only in (None, name):
                part(folder)
    for path in sorted(arguments.data.glob("*/flows.csv.gz")) if arguments.data else ():
        show(path.parent.name, replay(path, repeats=1))


if __name__ == "__main__":
    main()
