"""Times `why`, `detect`, `communities --against`, `pull` and many rules, each as a whole process.

python benchmarks/command_speed.py [--only PART] [--seed N]

Each is run small and large. `pull` needs a Prometheus, found as the tests find it.
"""

import argparse
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w
from commands import FLOWSHIFT, Run, apart, measure, show, write_mesh

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))

START = datetime(2026, 3, 2, tzinfo=UTC)
SHAPES = (200, 100), (10_000, 300), (100, 100_000)  # periods and pairs
DETECT = """
import sys, pandas
from flowshift.core import detect
history = detect(pandas.read_parquet(sys.argv[1]))
print(len(history.events), len(history.scores), len(history.segments))
"""
RULES = {
    "ignore": lambda n: f"*probe-{n}-*",
    "rename": lambda n: {"match": rf"^svc-{n}-v\d+$", "to": f"svc-{n}"},
    "streams": lambda n: {"match": f"site-{n}*", "min_effect": 0.2},
    "quiet": lambda n: {
        "start": START + timedelta(minutes=7 * n),
        "end": START + timedelta(minutes=7 * n + 1),
        "nodes": f"svc-{n}*",
    },
}


def flowshift(*words: object, repeats: int = 1) -> Run:
    """The first of its kind should be repeated, since it may have to compile."""
    return measure(*FLOWSHIFT, *words, repeats=repeats)


def why(folder: Path, seed: int) -> None:
    for periods, pairs in SHAPES:
        path = apart(write_mesh, folder / "flows.parquet", periods, pairs, seed=seed)
        at = (START + timedelta(minutes=periods - 1)).isoformat()
        run = flowshift("why", path, "--at", at, repeats=1 + (pairs == 100))
        show(f"why, {periods:,} periods of {pairs:,} pairs", run)
        show("  replay", flowshift("replay", path, "--json"))
        show("  detect, with pandas reading", measure("-c", DETECT, path, repeats=1))


def communities(folder: Path, seed: int) -> None:
    for pairs in (300, 10_000, 100_000):
        before, after = (
            apart(write_mesh, folder / f"{periods}.parquet", periods, pairs, seed=seed)
            for periods in (8, 12)
        )
        run = flowshift(
            "communities", after, "--against", before, "--json", repeats=1 + (pairs == 300)
        )
        show(f"communities --against, {pairs:,} pairs", run)


def pull(folder: Path, seed: int) -> None:
    from prometheus_server import prometheus

    with prometheus(folder / "prometheus") as server:
        server.start()
        start = int(START.timestamp())
        for services, hours in ((10, 24), (100, 24)):
            apart(fill, server.url, start, services, seed)
            times = "--since", start, "--until", start + 3600 * hours
            config, out = ("--config", ROOT / "config/istio.toml"), ("-o", folder / "pulled.csv")
            run = flowshift("pull", server.url, *config, *times, *out)
            show(f"pull, a day of {services} services", run)
            start += 2 * 3600 * hours


def fill(url: str, start: int, services: int, seed: int) -> None:
    from mesh import make_mesh
    from prometheus_server import write

    mesh = make_mesh(start * 1000, seed=seed, days=1, services=services, replicas=3, calls=4)
    write(url, mesh.series)
    print(f"({len(mesh.series):,} series, {sum(len(t) for _, t, _ in mesh.series):,} samples)")


def rules(folder: Path, seed: int) -> None:
    shapes = {
        "ignore": (30, 50_000, 1),
        "rename": (30, 50_000, 1),
        "streams": (30, 30, 300),
        "quiet": (5000, 100, 1),
    }
    config, at = folder / "rules.toml", (START + timedelta(minutes=29)).isoformat()
    for kind, (periods, pairs, streams) in shapes.items():
        path = apart(write_mesh, folder / "flows.parquet", periods, pairs, streams, seed)
        print(f"{kind}: {streams} x {periods:,} periods of {pairs:,} pairs")
        for count in (0, 1000, 10_000):
            config.write_text(
                tomli_w.dumps({"detector": {kind: [*map(RULES[kind], range(count))]}})
            )
            words = path, "--config", config, "--json"
            show(
                f"  replay with {count:,} rules",
                flowshift("replay", *words, "--jobs", 1, repeats=1 + (not count)),
            )
        one = ["--stream", "site-0"] if streams > 1 else []
        show(f"  why with {count:,} rules", flowshift("why", *words, "--at", at, *one))


def main() -> None:
    parts = {part.__name__: part for part in (why, communities, rules, pull)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name, part in parts.items():
            if arguments.only in (None, name):
                part(Path(folder), arguments.seed)


if __name__ == "__main__":
    main()
