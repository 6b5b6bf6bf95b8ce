"""Misses and false alerts with default settings, beside ruptures' KernelCPD, river's Page-Hinkley
on each node and LAD. Each peer is given the season, and its best threshold in hindsight.

python benchmarks/detection_quality.py [--seed N] [--data FOLDER] [--errors]

FOLDER holds NAME/flows.csv.gz and NAME/about.json for recorded streams. The peers' alerts are kept
in .cache/benchmarks, so only the first run with a seed takes minutes.
"""

import argparse
import os
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from detection_cases import WINDOW, Case, flowshift_alerts, made_up, match, planted, recorded
from detection_peers import Alerts, peer_alerts

from flowshift.streamer.simulation.scenarios import CHANGES, SCENARIOS

PLANS = {"steady": (0, 2.0), "2x": (len(CHANGES), 2.0), "1.4x": (len(CHANGES), 1.4)}
PLANTED = 12  # in each recorded stream, one at a time
PLANTED_STRENGTH = 1.5
OTHER_ALERTS = 0.03  # of a recorded stream's periods: the most that a peer's threshold may raise
MAX_PAIRS = 10_000  # the peers take minutes on a stream with more
METHODS = ("flowshift", "KernelCPD", "river", "LAD")
EARLY = {"KernelCPD": 2}  # offline, so it may date a change too soon


def everyone(case: Case, periods: int | None = None) -> dict[str, Alerts]:
    ours = list(flowshift_alerts(islice(case.flows(), periods)))
    return {"flowshift": {"defaults": ours}, **peer_alerts(case)}


def row(title: str, cells) -> None:
    print(f"{title:34}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def judge_made_up(seed: int, list_errors: bool) -> None:
    seeds = iter(np.random.SeedSequence(seed).generate_state(len(SCENARIOS) * len(PLANS)).tolist())
    cases = [
        made_up(f"{name} {plan}", scenario, next(seeds), *PLANS[plan])
        for name, scenario in SCENARIOS.items()
        for plan in PLANS
    ]
    found = [everyone(case) for case in cases]

    def outcomes(method: str, setting: str):
        early = EARLY.get(method, 0)
        return [
            (case, *match(case.changes, alerts[method][setting], early=early))
            for case, alerts in zip(cases, found, strict=True)
        ]

    def errors(results, word: str = "") -> tuple[int, int]:
        chosen = [result for result in results if not word or word in result[0].name.split()]
        return sum(d.count(None) for _, d, _ in chosen), sum(len(spare) for *_, spare in chosen)

    best = {m: min(found[0][m], key=lambda s, m=m: sum(errors(outcomes(m, s)))) for m in METHODS}
    results = [outcomes(method, setting) for method, setting in best.items()]
    changes, periods = (
        sum(len(getattr(c, part)) for c in cases) for part in ("changes", "periods")
    )
    print(f"Made-up streams, seed {seed}: {changes} changes in {periods:,} periods")
    row("missed + false", METHODS)
    for word in (*SCENARIOS, *PLANS, ""):
        row(f"  {word}" if word else "all", ("{} + {}".format(*errors(r, word)) for r in results))
    delays = [
        [(c.kind, d) for case, ds, _ in result for c, d in zip(case.changes, ds, strict=True)]
        for result in results
    ]
    for kind in CHANGES:
        row(
            f"  missed, of {changes // len(CHANGES)}: {kind}",
            (d.count((kind, None)) for d in delays),
        )
    means = [np.mean([d for _, d in each if d is not None] or [np.nan]) for each in delays]
    cells = ("offline" if m in EARLY else f"{d:.2f}" for m, d in zip(METHODS, means, strict=True))
    row("mean delay, periods", cells)
    show_settings(best)
    for case, delays, spare in results[0] if list_errors else ():
        missed = [
            f"{c.first} {c.kind}" for c, d in zip(case.changes, delays, strict=True) if d is None
        ]
        if missed or spare:
            print(f"{case.name}: missed {missed}, false {spare}")


def judge_recorded(data: Path, seed: int) -> None:
    cases = [recorded(path.parent) for path in sorted(data.glob("*/about.json"))]
    cases = [case for case in cases if len(case.pairs.counts) <= MAX_PAIRS]
    if not cases:
        raise SystemExit(f"{data} has no NAME/about.json of a stream that is small enough")
    tallies: dict[str, dict[str, Counter]] = {method: {} for method in METHODS}
    for number, case in enumerate(cases):
        random, untouched = np.random.default_rng([seed, number]), everyone(case)
        kinds = islice(cycle(CHANGES), PLANTED)
        trials = [planted(case, kind, PLANTED_STRENGTH, random) for kind in kinds]
        found = [everyone(trial, trial.changes[0].first + WINDOW) for trial in trials]
        for method, settings in untouched.items():
            early = EARLY.get(method, 0)
            for setting, alerts in settings.items():
                tally = tallies[method].setdefault(setting, Counter())
                delays, spare = match(case.changes, alerts, early=early)
                gains = {"listed": len(delays) - delays.count(None), "other": len(spare)}
                gains["planted"] = sum(
                    is_noticed(trial, after[method][setting], alerts, early)
                    for trial, after in zip(trials, found, strict=True)
                )
                tally.update(gains | {(case.name, what): gain for what, gain in gains.items()})

    periods, listed = (sum(len(getattr(c, part)) for c in cases) for part in ("periods", "changes"))

    def merit(tally: Counter) -> tuple[float, int]:
        return min(OTHER_ALERTS * periods - tally["other"], 0), tally["planted"] + tally["listed"]

    best = {m: max(tallies[m], key=lambda s, m=m: merit(tallies[m][s])) for m in METHODS}
    chosen = [tallies[method][setting] for method, setting in best.items()]
    print(f"\nRecorded streams: {PLANTED} changes of {PLANTED_STRENGTH}x planted in each")
    row("planted, listed, other alerts", METHODS)
    for case in cases:
        parts = ("planted", "listed", "other")
        cells = (", ".join(str(tally[case.name, part]) for part in parts) for tally in chosen)
        row(f"  {case.name} ({len(case.changes)} listed)", cells)
    trials = PLANTED * len(cases)
    row(f"planted changes found, of {trials}", (f"{t['planted'] / trials:.0%}" for t in chosen))
    row(f"listed events found, of {listed}", (tally["listed"] for tally in chosen))
    row(f"other alerts, in {periods:,} periods", (f"{t['other'] / periods:.1%}" for t in chosen))
    show_settings(best)


def is_noticed(trial: Case, alerts: list[int], untouched: list[int], early: int) -> bool:
    """Found, by an alert that the stream would not have raised without the change."""
    return match(trial.changes, set(alerts) - set(untouched), early=early)[0] != [None]


def show_settings(best: dict[str, str]) -> None:
    print("Settings: " + "; ".join(f"{method}: {setting}" for method, setting in best.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path)
    parser.add_argument(
        "--errors", action="store_true", help="list flowshift's, on made-up streams"
    )
    arguments = parser.parse_args()
    judge_made_up(arguments.seed, arguments.errors)
    if arguments.data:
        judge_recorded(arguments.data, arguments.seed)


if __name__ == "__main__":
    main()
