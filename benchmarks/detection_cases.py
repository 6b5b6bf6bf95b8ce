"""Streams whose changes are known, and how alerts are matched with those changes."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from flowshift.core import Detector, DetectorSettings, Flows
from flowshift.core.data.periods import Period, instant, parse_period
from flowshift.streamer.simulation.changes import BURST_PERIODS, draw_change
from flowshift.streamer.simulation.scenarios import Scenario
from flowshift.streamer.simulation.stream import KnownChange
from flowshift.streamer.simulation.traffic import CYCLES, simulate

WINDOW = 5  # an alert finds a change in its first five periods, or by its end


@dataclass(frozen=True)
class Case:
    name: str
    periods: list[Period]
    pairs: Flows  # every pair that the stream has
    counts: sparse.csr_array  # a row for each period, a column for each pair
    season: int | None
    changes: list[KnownChange]

    def flows(self) -> Iterator[tuple[Period, Flows]]:
        pairs, counts = self.pairs, self.counts
        for position, period in enumerate(self.periods):
            span = slice(*counts.indptr[position : position + 2])
            used, names = counts.indices[span], (pairs.sources, pairs.targets)
            yield period, Flows(*names, pairs.rows[used], pairs.columns[used], counts.data[span])

    def phases(self) -> np.ndarray:
        """By the clock, since periods may be missing."""

        def phase(period) -> int:
            if isinstance(period, datetime):
                return period.hour
            return period.month if self.season == 12 else period.weekday()

        return np.array([phase(period) if self.season else 0 for period in self.periods])


def made_up(name: str, scenario: Scenario, seed: int, changes: int, strength: float) -> Case:
    stream = simulate(scenario, seed, changes, strength=strength)
    flows = list(stream.flows)
    counts = sparse.csr_array(np.array([each.counts for each in flows]))
    season = CYCLES[scenario.step] if scenario.rhythm else None
    return Case(name, stream.periods, flows[0], counts, season, stream.changes)


def recorded(folder: Path) -> Case:
    """From flows.csv.gz, with the events of about.json that are not marked minor."""
    about = json.loads((folder / "about.json").read_text())
    table = pd.read_csv(folder / "flows.csv.gz", dtype=str, keep_default_na=False)
    (when, labels), (rows, sources), (columns, targets) = (
        pd.factorize(table[name], sort=True) for name in ("period", "source", "target")
    )
    cells, pair = np.unique(rows * len(targets) + columns, return_inverse=True)
    counts = sparse.csr_array((table["count"].to_numpy(float), (when, pair)))
    ends = np.divmod(cells, len(targets))
    pairs = Flows.from_arrays(tuple(sources), tuple(targets), *ends, counts.sum(axis=0))
    periods = [parse_period(label) for label in labels]
    instants = [instant(period) for period in periods]

    def position(text: str) -> int:
        return int(np.searchsorted(instants, instant(parse_period(text))))

    events = [
        KnownChange(
            position(e["period"]), position(e.get("end", e["period"])), e["kind"], e["what"]
        )
        for e in about["events"]
        if not e.get("minor")
    ]
    return Case(folder.name, periods, pairs, counts, about["seasonality"], events)


def planted(case: Case, kind: str, strength: float, random: np.random.Generator) -> Case:
    """The stream with one more change, somewhere after its first third. Counts stay whole."""
    first = int(random.integers(len(case.periods) // 3, len(case.periods) - 2 * WINDOW))
    last = first + BURST_PERIODS - 1 if kind == "burst" else None
    counts = case.counts.toarray()
    usual = replace(case.pairs, counts=counts[max(first - 28, 0) : first].mean(axis=0))
    factors, what = draw_change(kind, usual, strength, random)
    moved = counts[first : last + 1 if last else None]
    moved[:] = np.floor(moved * factors + random.random(moved.shape))
    changes = [KnownChange(first, last, kind, what)]
    return replace(case, counts=sparse.csr_array(counts), changes=changes)


def flowshift_alerts(periods: Iterable[tuple[Period, Flows]], **settings) -> dict[int, list[str]]:
    """The kinds of event, `change` or `volume`, by the position of the period that raised them."""
    detector, alerts = Detector(DetectorSettings(**settings)), {}
    for position, (period, flows) in enumerate(periods):
        events = detector.update(period, flows).events
        if kinds := [event.kind for event in events if event.kind != "reverted"]:
            alerts[position] = kinds
    return alerts


def match(
    changes: list[KnownChange], alerts: Iterable[int], window: int = WINDOW, early: int = 0
) -> tuple[list[int | None], list[int]]:
    """Each change's delay, None if it is missed, and the alerts that are left over.

    An alert finds one change at most. An offline method may place it `early` periods too soon.
    """
    spare, delays = sorted(alerts), []
    for change in changes:
        last = max(change.first + window - 1, change.last or 0)
        hit = next((at for at in spare if change.first - early <= at <= last), None)
        delays.append(None if hit is None else abs(hit - change.first))
        if hit is not None:
            spare.remove(hit)
    return delays, spare
