"""Long made-up streams with their routine oddities, incidents planted in them, and a tally."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from scipy.signal import lfilter

from flowshift.core import Detector, Flows

SETTLED = timedelta(days=8)  # by when every weekly habit has shown itself
STRANGERS = 400


@dataclass
class Incident:
    kind: str
    start: int
    end: int | None  # the first period after it
    within: int  # periods in which the alert must come
    culprits: tuple[str, ...] = ()


@dataclass
class World:
    periods: list
    counts: np.ndarray  # period, source, target
    is_sparse: bool = False  # so that only the busiest nodes' incidents are plain to see
    incidents: list[Incident] = field(default_factory=list)
    extra: dict[int, list] = field(default_factory=dict)  # triples, by period

    def flows(self):
        sources, targets = ([f"{side}{k:02}" for k in range(size)] for side, size in self._sides())
        for number, (period, matrix) in enumerate(zip(self.periods, self.counts, strict=True)):
            if more := self.extra.get(number):
                cells = zip(*np.nonzero(matrix), strict=True)
                triples = [(sources[i], targets[j], matrix[i, j]) for i, j in cells]
                yield period, Flows.from_triples(triples + more)
            else:
                yield period, Flows.from_matrix(matrix, sources, targets)

    def _sides(self):
        return zip("st", self.counts.shape[1:], strict=True)


class Clock:
    """Stamps are in UTC, and people live in `zone`."""

    def __init__(self, random, days, seconds, zone):
        first = datetime(2025, 9, 22, tzinfo=UTC) + timedelta(hours=int(random.integers(168)))
        self.periods = [first + timedelta(seconds=s) for s in range(0, days * 86400, seconds)]
        local = [period.astimezone(ZoneInfo(zone)) for period in self.periods]
        self.hour = np.array([time.hour + time.minute / 60 for time in local])
        self.weekday = np.array([time.weekday() for time in local])
        self.random, self.seconds, self.size = random, seconds, len(local)

    def daylight(self, depth):
        return (1 + depth * np.sin((self.hour - 9) * np.pi / 12))[:, None, None]

    def wander(self, shape, deviation, hours):
        keep = np.exp(-self.seconds / 3600 / hours)
        shocks = self.random.normal(0, deviation, (self.size, *shape))
        return np.exp(lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks, axis=0))


def prefixes(random, days=21):
    """Bytes between prefixes: Zipf sizes, and flows whose sizes have no variance."""
    clock = Clock(random, days, 300, "America/Sao_Paulo")
    sizes = np.outer(*(1 / np.arange(1, n + 1) ** 0.9 for n in (24, 18)))
    rates = 3000 * sizes * (random.random(sizes.shape) < 0.7) * clock.daylight(0.5)
    flows = random.poisson(rates * clock.wander((24, 1), 0.15, 3))
    # The largest of n Pareto flows, on top of the bulk of the rest.
    largest = (flows / random.exponential(1, flows.shape)) ** (1 / 1.25)
    bulk = 2 * flows * random.lognormal(0, 0.1, flows.shape)
    return World(clock.periods, np.round(1500 * (bulk + largest)), is_sparse=True)


def trickle(random, days=28):
    """Small counts, spread evenly: a pair has about one in three quarters of an hour."""
    clock = Clock(random, days, 900, "Asia/Kolkata")
    rates = np.full((40, 30), 0.35) * clock.daylight(0.4) * clock.wander((1, 1), 0.1, 6)
    return World(clock.periods, random.poisson(rates).astype(float))


def ticks(random, days=4):
    """Calls in ten seconds, with pauses that are made up for, and a poll in every minute."""
    clock = Clock(random, days, 10, "UTC")
    rates = random.lognormal(3.5, 0.8, (7, 5)) * clock.daylight(0.3)
    rates = rates * clock.wander((7, 1), 0.08, 0.05) * clock.wander((7, 5), 0.08, 2)
    for at in random.integers(clock.size - 1, size=days * 20):
        source = random.integers(7)
        rates[at + 1, source] += 0.8 * rates[at, source]
        rates[at, source] *= 0.2
    rates[::6, 6, 4] += 150
    return World(clock.periods, random.poisson(rates).astype(float))


def offices(random, days=28):
    """Sydney, whose clocks change: all but shut at night and at weekends, with a nightly backup,
    a weekly report, and three branches on lines that keep dropping."""
    clock = Clock(random, days, 600, "Australia/Sydney")
    is_open = (clock.weekday < 5) & (clock.hour >= 8) & (clock.hour < 18)
    busy = lfilter([0.4], [1, -0.6], is_open)[:, None, None]
    idle = random.uniform(0.15, 0.4, (16, 1))
    rates = random.lognormal(4, 0.6, (16, 8)) * (idle + (1 - idle) * busy)
    rates = rates * clock.wander((16, 1), 0.1, 1) * random.lognormal(0, 0.1, rates.shape)
    rates[(clock.hour >= 1) & (clock.hour < 2), 12, 7] += 4000
    rates[(clock.weekday == 2) & (clock.hour >= 6) & (clock.hour < 7), 11, 6] += 3000
    for at in random.integers(clock.size, size=days * 6):
        rates[at : at + random.integers(1, 12), random.integers(13, 16)] = 0
    return World(clock.periods, random.poisson(rates).astype(float))


def quarters(random, count=120):
    """Trade by quarter, in which some exporter or block shifts for good about every two years."""
    periods = [date(1995 + k // 4, 1 + k % 4 * 3, 1) for k in range(count)]
    rates = 1e4 * np.outer(random.lognormal(0, 0.7, 25), random.lognormal(0, 0.7, 25))
    seasons = random.lognormal(0, 0.15, (4, 25, 1))
    world = World(periods, np.zeros((count, 25, 25)))
    shifts = np.cumsum(random.integers(6, 11, count)) + 12
    for quarter in range(count):
        rates *= random.lognormal(0, 0.02, rates.shape) * random.lognormal(0.005, 0.02, (25, 1))
        if quarter in shifts and quarter < count - 3:
            rows = random.choice(25, random.choice([1, 5]), replace=False)
            columns = random.choice(25, 25 if len(rows) == 1 else 8, replace=False)
            rates[np.ix_(rows, columns)] *= 2 ** random.choice([-1.0, 1.0])
            world.incidents.append(Incident("shift", quarter, None, 3))
        noise = random.lognormal(0, 0.15, rates.shape) * random.lognormal(0, 0.04, (25, 1))
        world.counts[quarter] = rates * seasons[quarter % 4] * noise
    return world


WORLDS = {world.__name__: world for world in (prefixes, trickle, ticks, offices, quarters)}
KINDS = ("dark", "surge", "leak", "scan", "flood", "collapse", "moved")


def with_incidents(world, random):
    """One of each kind, from the second quarter of the stream on. The last one stays."""
    if world.incidents:
        return world
    size, step = len(world.periods), world.periods[1] - world.periods[0]
    quick = max(3, timedelta(minutes=5) // step)
    edges = np.linspace(size // 4, size, len(KINDS) + 1).astype(int)
    kinds = [*random.permutation(KINDS[:-1]), KINDS[-1]]
    for kind, low, high in zip(kinds, edges, edges[1:], strict=False):
        hours = {"leak": 6, "scan": 0.5, "flood": 0.5}.get(kind) or random.uniform(1, 6)
        length = max(timedelta(hours=hours) // step, 2 * quick)
        start = int(random.integers(low, high - length - 2 * quick))
        culprits = _plant(world, kind, start, size if kind == "moved" else start + length, random)
        end = None if kind == "moved" else start + length
        within = length if kind == "leak" else quick
        world.incidents.append(Incident(kind, start, end, within, culprits))
    return world


def _plant(world, kind, start, end, random):
    counts = world.counts[start:end]
    source, target, other = random.choice(4 if world.is_sparse else 5, 3, replace=False)
    sender, receiver = f"s{source:02}", f"t{target:02}"
    least = np.quantile(counts[counts > 0], 0.05)
    if kind == "dark":
        counts[:, :, target] = 0
    elif kind == "surge":
        counts[:, source] *= 6
    elif kind == "leak":
        counts[:, source] = np.round(counts[:, source] * np.linspace(1, 6, end - start)[:, None])
    elif kind == "collapse":
        counts[:] = random.binomial(counts.astype(np.int64), 0.05)
    elif kind == "moved":
        counts[:, :, other] += counts[:, :, target]
        counts[:, :, target] = 0
    for at in range(start, end) if kind in ("scan", "flood") else ():
        names = [f"new-{at % 20}-{k}" for k in range(STRANGERS)]
        pairs = [(sender, name) if kind == "scan" else (name, receiver) for name in names]
        world.extra[at] = [(*pair, least) for pair in pairs]
    return {"collapse": (), "dark": (receiver,), "flood": (receiver,), "moved": (receiver,)}.get(
        kind, (sender,)
    )


def watched(world, settings=None):
    """Every event, with the number of the period that raised it."""
    detector = Detector(settings)
    results = (detector.update(period, flows) for period, flows in world.flows())
    return [(number, event) for number, result in enumerate(results) for event in result.events]


def tally(world, events):
    """Incidents found, named and closed in time, and other pages before and after `SETTLED`."""
    counts = Counter(incidents=len(world.incidents), streams=1)
    alerts = [(at, event) for at, event in events if event.kind != "reverted"]
    ends = {event.resolves: at for at, event in events if event.kind == "reverted"}
    pages = {at for at, _ in alerts}
    grace = max(3, timedelta(minutes=30) // (world.periods[1] - world.periods[0]))
    for incident in world.incidents:
        first = min(
            (at for at in pages if 0 <= at - incident.start < incident.within), default=None
        )
        if first is None:
            counts[f"missed {incident.kind}"] += 1
            continue
        raised = {event.id: event for at, event in alerts if at == first}
        pages -= {first, *(at for at, event in alerts if event.escalates in raised)}
        summaries = " ".join(event.summary for event in raised.values())
        backs = [ends.get(name) for name in raised]
        counts["found"] += 1
        counts["named"] += all(culprit in summaries for culprit in incident.culprits)
        counts["closed"] += all(
            at is None
            if incident.end is None
            else at is not None and 0 <= at - incident.end <= grace
            for at in backs
        )
    settled = world.periods[0] + SETTLED
    counts["early"] = sum(world.periods[at] < settled for at in pages)
    counts["later"] = len(pages) - counts["early"]
    counts["weeks"] = max((world.periods[-1] - settled) / timedelta(weeks=1), 0)
    return counts
