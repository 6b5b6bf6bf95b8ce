"""Whether `false_alert_every` holds on steady streams, and how many real attacks raise an event.

python benchmarks/false_alerts.py [--periods N] [--streams N] [--seed N] [--data FOLDER]

An alert is a period with a `change` or a `volume` event. FOLDER holds darpa-hourly. Exits with 1 if
a sensitivity raises more alerts, over all the streams, than chance would explain.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from detection_cases import flowshift_alerts, recorded
from scipy.stats import poisson

from flowshift.streamer.simulation.scenarios import SCENARIOS
from flowshift.streamer.simulation.traffic import simulate

EVERY = (100, 1_000, 10_000)
STEADY = [
    *SCENARIOS.items(),
    ("counts", replace(SCENARIOS["counts"], sources=3, targets=3)),
    ("counts", replace(SCENARIOS["counts"], sources=400, targets=8, rate=0.5)),
    ("commuters", replace(SCENARIOS["commuters"], sources=6, targets=6)),
    ("network", replace(SCENARIOS["network"], sources=20, targets=20)),
]


def is_too_many(alerts: int, periods: int, every: int) -> bool:
    return alerts > poisson.ppf(0.99, periods / every)


def steady(periods: int, streams: int, seed: int) -> bool:
    def show(title: str, counts: Counter, seen: int) -> None:
        cells = (
            f"{counts[n]} ({counts[n, 'volume']}){'*' if is_too_many(counts[n], seen, n) else ' '}"
            for n in EVERY
        )
        print(f"{title:28}{seen:9,}" + "".join(f"{cell:>14}" for cell in cells), flush=True)

    print("Alerts on steady streams (of which `volume`); * is more than chance would explain")
    print(f"{'false_alert_every':28}{'periods':>9}" + "".join(f"{n:13,} " for n in EVERY))
    total = Counter()
    for number, (name, scenario) in enumerate(STEADY):
        counts = Counter()
        for repeat in range(streams):
            own_seed = (seed * len(STEADY) + number) * streams + repeat
            stream = simulate(replace(scenario, periods=periods), own_seed, changes=0)
            flows = list(zip(stream.periods, stream.flows, strict=True))
            for every in EVERY:
                alerts = flowshift_alerts(flows, false_alert_every=every)
                counts[every] += len(alerts)
                counts[every, "volume"] += sum("volume" in kinds for kinds in alerts.values())
        show(f"{name}, {scenario.sources} x {scenario.targets}", counts, streams * periods)
        total += counts
    seen = len(STEADY) * streams * periods
    show("all", total, seen)
    print(f"{'promised, at most about':37}" + "".join(f"{seen / n:13,.1f} " for n in EVERY))
    return not any(is_too_many(total[every], seen, every) for every in EVERY)


def attacks(folder: Path) -> None:
    """Attacks overlap, so one alert may serve several."""
    case = recorded(folder)
    alerts = flowshift_alerts(case.flows())
    spans = [set(range(attack.first, attack.last + 1)) for attack in case.changes]
    during = sum(bool(span & alerts.keys()) for span in spans)
    at_once = sum(attack.first in alerts for attack in case.changes)
    attacked = set().union(*spans)
    others, calm = len(alerts.keys() - attacked), len(case.periods) - len(attacked)
    print(f"\n{case.name}: {during} of {len(spans)} large attacks ({during / len(spans):.0%})")
    print(f"raise an event while they last, {at_once} in their first hour.")
    print(f"So do {others} of the {calm} hours with no large attack.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--periods", type=int, default=2_500, help="of each stream")
    parser.add_argument("--streams", type=int, default=1, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    holds = steady(arguments.periods, arguments.streams, arguments.seed)
    if arguments.data:
        attacks(arguments.data / "darpa-hourly")
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
