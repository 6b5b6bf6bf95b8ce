"""The kinds of made-up stream. Light enough for `--help`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Scenario:
    """Spreads are standard deviations of a rate's logarithm."""

    about: str
    sources: int
    targets: int
    rate: float  # of the average pair, in events a period
    periods: int = 365
    step: Literal["day", "hour"] = "day"
    density: float = 1.0  # the share of pairs that ever carry flow
    unevenness: float = 0.8  # spread of the nodes' sizes
    pair_noise: float = 0.0  # spread of each pair, fresh in each period
    node_noise: float = 0.0  # the same for all of a node's pairs at once
    swing: float = 0.0  # spread of the total, which lasts a few periods
    drift: float = 0.0  # spread of each node's size, which lasts hundreds of periods
    rhythm: float = 0.0  # spread over the week of days, or the day of hours
    churn: float = 0.0  # the share of nodes, smallest first, that come and go
    gaps: float = 0.0  # the share of periods that are missing
    kept: float | None = None  # if the rates are a timetable, the share of it that runs
    weight: float | None = None  # if events have a size, the typical one
    weight_spread: float = 0.0


SCENARIOS = {
    "commuters": Scenario(
        "daily trips between stations: a weekly rhythm, and weather that moves the total",
        *(40, 40, 25),
        pair_noise=0.15,
        node_noise=0.04,
        swing=0.12,
        rhythm=0.3,
    ),
    "network": Scenario(
        "hourly bytes between hosts: sparse, a daily rhythm, small hosts that come and go",
        *(150, 60, 40),
        periods=720,
        step="hour",
        density=0.15,
        unevenness=1.0,
        pair_noise=0.3,
        swing=0.15,
        rhythm=0.4,
        churn=0.3,
        weight=1500,
        weight_spread=1.0,
    ),
    "payments": Scenario(
        "daily money from regions to kinds of shop: slow drift, and some days missing",
        *(30, 12, 150),
        pair_noise=0.1,
        swing=0.2,
        drift=0.1,
        rhythm=0.15,
        gaps=0.03,
        weight=24.5,
        weight_spread=0.8,
    ),
    "timetable": Scenario(
        "daily departures, far steadier than Poisson counts",
        *(12, 70, 6),
        density=0.4,
        rhythm=0.1,
        kept=0.97,
    ),
    "depots": Scenario(
        "daily parcels from many shops to a few depots, in clumps",
        *(300, 6, 8),
        pair_noise=0.4,
        node_noise=0.15,
        churn=0.2,
    ),
    "services": Scenario(
        "hourly calls between a few busy services",
        *(4, 5, 20_000),
        periods=720,
        step="hour",
        pair_noise=0.05,
        node_noise=0.03,
        swing=0.2,
        rhythm=0.3,
    ),
    "messages": Scenario(
        "daily messages between people, most pairs silent on most days",
        *(400, 400, 0.4),
        density=0.03,
        unevenness=1.0,
        node_noise=0.3,
        swing=0.15,
    ),
    "counts": Scenario("plain Poisson counts between nodes of uneven size", 25, 25, 12),
}

PAPER_SETS = {
    "paper-1": "nested blocks, which suit a tree and not a direct product",
    "paper-2": "a pinwheel of blocks, which suits neither",
    "paper-3": "a grid of blocks, which suits a direct product",
    "paper-4": "one small block that appears and then moves",
}

CHANGES = {
    "block": "some sources send more, or less, to some targets",
    "surge": "a large node's flows rise",
    "outage": "a large node goes dark",
    "reroute": "some sources favour other targets, and keep their totals",
    "swap": "partners change, and every node keeps its total",
    "burst": "a block rises for two periods, then goes back",
}
