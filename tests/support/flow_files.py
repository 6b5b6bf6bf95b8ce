"""Small flow files for tests, and plain views of what was read."""

from collections import Counter
from datetime import date, timedelta

import numpy as np

from flowshift.streamer.files.options import FileOptions
from flowshift.streamer.files.reader import read_flows


def pairs_of(flows):
    """{(source, target): count}, without zeros."""
    pairs = Counter()
    for row, column, count in zip(flows.rows, flows.columns, flows.counts.tolist(), strict=True):
        pairs[flows.sources[row], flows.targets[column]] += count
    return dict(+pairs)


def read(*paths, need_periods=True, **options):
    """{(stream, period as text, source, target): count}."""
    with read_flows(paths, FileOptions(**options), need_periods=need_periods) as history:
        return {
            (stream, str(period), *pair): count
            for stream, period, flows in history
            for pair, count in pairs_of(flows).items()
        }


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def shifting_days(seed=0, days=50, change=40):
    """(day, matrix) of steady counts, with a block four times as busy from day `change` on."""
    random, rates = np.random.default_rng(seed), np.full((12, 12), 30.0)
    for day in range(days):
        if day == change:
            rates[:4, :4] *= 4
        yield date(2024, 1, 1) + timedelta(day), random.poisson(rates)


def write_days(path, days, streams=None):
    lines = ["period,source,target,count" + (",stream" if streams else "")]
    for day, matrix in days:
        for ending in [f",{stream}" for stream in streams] if streams else [""]:
            lines += [f"{day},s{i},t{j},{n}{ending}" for (i, j), n in np.ndenumerate(matrix)]
    return write(path, "\n".join(lines) + "\n")
