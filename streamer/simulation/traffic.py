"""Noisy streams: a network of usual rates, what happens to it every day, and known changes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.core.data.flows import Flows
from flowshift.core.data.periods import Period
from flowshift.streamer.simulation.changes import BURST_PERIODS, draw_change
from flowshift.streamer.simulation.scenarios import CHANGES, Scenario
from flowshift.streamer.simulation.stream import KnownChange, Simulation

CYCLES = {"day": 7, "hour": 24}
QUIET_SHARE = 0.25  # of the periods, at the start, have no change
LEAST_GAP = 8  # periods for each change
SWING_PERIODS, DRIFT_PERIODS = 4, 300
CHURN_CHANCE = 0.08  # that a node which comes and goes does so in a period


def simulate(
    scenario: Scenario,
    seed: int = 0,
    changes: int = 3,
    kinds: Sequence[str] = tuple(CHANGES),
    strength: float = 2.0,
) -> Simulation:
    """Raises ValueError if the changes do not fit.

    >>> from flowshift.streamer.simulation.scenarios import SCENARIOS
    >>> stream = simulate(SCENARIOS["commuters"], changes=2, kinds=["outage"])
    >>> len(stream.periods), [change.kind for change in stream.changes]
    (365, ['outage', 'outage'])
    """
    layout, planning, noise = np.random.default_rng(seed).spawn(3)
    network = _network(scenario, layout)
    steps = np.cumsum(layout.geometric(1 - scenario.gaps, scenario.periods)) - 1
    order = planning.permutation(len(kinds))
    known, rates_from = [], {0: network.counts}
    usual = network
    for number, first in enumerate(_starts(scenario.periods, changes, planning)):
        kind = kinds[order[number % len(kinds)]]
        factors, what = draw_change(kind, usual, strength, planning)
        rates_from[first] = usual.counts * factors
        if kind == "burst":
            rates_from[first + BURST_PERIODS] = usual.counts
            known.append(KnownChange(first, first + BURST_PERIODS - 1, kind, what))
        else:
            usual = replace(usual, counts=rates_from[first])
            known.append(KnownChange(first, None, kind, what))
    periods = [_period(scenario, step) for step in steps.tolist()]
    return Simulation(periods, known, _flows(scenario, network, steps.tolist(), rates_from, noise))


def _period(scenario: Scenario, step: int) -> Period:
    if scenario.step == "hour":
        return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=step)
    return date(2024, 1, 1) + timedelta(days=step)


def _starts(periods: int, changes: int, random: np.random.Generator) -> list[int]:
    """Each change falls in the first half of an equal share of the periods."""
    quiet = math.ceil(QUIET_SHARE * periods)
    if changes * LEAST_GAP > periods - quiet:
        room = (periods - quiet) // LEAST_GAP
        raise ValueError(f"{periods:,} periods have room for {room:,} changes, not {changes:,}")
    gap = (periods - quiet) // max(changes, 1)
    return [quiet + k * gap + int(random.integers(gap // 2)) for k in range(changes)]


def _network(scenario: Scenario, random: np.random.Generator) -> Flows:
    """A gravity model: nodes of uneven size stand on a ring, and near ones exchange more."""
    height, width = scenario.sources, scenario.targets
    pairs = max(round(scenario.density * height * width), min(4, height * width))
    rows, columns = np.divmod(np.sort(random.choice(height * width, pairs, replace=False)), width)
    sizes = random.lognormal(0, scenario.unevenness, height + width)
    places = random.uniform(0, math.tau, height + width)
    nearness = np.exp(np.cos(places[rows] - places[height + columns]))
    rates = sizes[rows] * sizes[height + columns] * nearness * random.lognormal(0, 0.3, pairs)
    sources, targets = [f"s{n}" for n in range(height)], [f"t{n}" for n in range(width)]
    return Flows.from_arrays(sources, targets, rows, columns, rates * scenario.rate / rates.mean())


def _flows(
    scenario: Scenario,
    network: Flows,
    steps: list[int],
    rates_from: dict[int, Floats],
    random: np.random.Generator,
) -> Iterator[Flows]:
    # Sources and targets are numbered in one run here, sources first.
    nodes = scenario.sources + scenario.targets
    rows, columns = network.rows, scenario.sources + network.columns
    rhythm = _rhythm(scenario, nodes, random)
    churns = np.concatenate(
        [
            np.bincount(ends, network.counts, size).argsort().argsort() < int(scenario.churn * size)
            for ends, size in ((rows, scenario.sources), (network.columns, scenario.targets))
        ]
    )
    is_away = churns & (random.random(nodes) < 0.5)
    swings = _wander(scenario.swing, SWING_PERIODS, 1, random)
    drifts = _wander(scenario.drift, DRIFT_PERIODS, nodes, random)
    usual = network.counts
    for position, step in enumerate(steps):
        usual = rates_from.get(position, usual)
        is_away ^= churns & (random.random(nodes) < CHURN_CHANCE)
        logs = rhythm[step % len(rhythm)] + next(drifts) + next(swings) / 2
        levels = np.exp(logs + random.normal(0, scenario.node_noise, nodes)) * ~is_away
        rates = usual * levels[rows] * levels[columns]
        if scenario.pair_noise:
            rates *= random.lognormal(0, scenario.pair_noise, len(rates))
        yield replace(network, counts=_counts(scenario, rates, random))


def _rhythm(scenario: Scenario, nodes: int, random: np.random.Generator) -> Floats:
    """Each node's log level in each phase. Nodes differ in depth and timing, so shares move too."""
    phases = np.arange(CYCLES[scenario.step])[:, None]
    if scenario.step == "day":
        return scenario.rhythm * np.where(phases >= 5, -1, 0.4) * random.normal(0.7, 0.6, nodes)
    peaks, depths = random.normal(14, 2, nodes), random.uniform(0.4, 1.2, nodes)
    wave: Floats = np.cos(math.tau * (phases - peaks) / len(phases))
    return scenario.rhythm * depths * wave


def _wander(spread: float, memory: int, size: int, random: np.random.Generator) -> Iterator[Floats]:
    """Values that keep returning to zero, over about `memory` periods."""
    carried = 1 - 1 / memory
    values = random.normal(0, spread, size)
    while True:
        yield values
        values = carried * values + random.normal(0, spread * math.sqrt(1 - carried**2), size)


def _counts(scenario: Scenario, rates: Floats, random: np.random.Generator) -> Floats:
    if scenario.kept is None:
        events = random.poisson(rates)
    else:
        events = random.binomial(rates.round().astype(np.int64), scenario.kept)
    if scenario.weight is None:
        return events.astype(np.float64)
    # A sum of lognormal sizes is close to lognormal, which spares drawing each event's.
    variance = np.log1p(math.expm1(scenario.weight_spread**2) / np.maximum(events, 1))
    sizes = scenario.weight * random.lognormal(-variance / 2, np.sqrt(variance))
    amounts: Floats = (events * sizes).round(2 if scenario.weight % 1 else 0)
    return amounts
