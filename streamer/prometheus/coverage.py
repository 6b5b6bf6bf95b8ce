"""Which periods of a stream are known: not those in which nothing of it was scraped."""

from dataclasses import dataclass, field

import numpy as np

from flowshift.core.data.arrays import Flags, Floats, Longs
from flowshift.streamer.prometheus.samples import MINUTE, Samples
from flowshift.streamer.prometheus.series import EVER, NEVER, Table

_SHORTEST_BLACKOUT = MINUTE
_STEPS_OF_A_BLACKOUT = 2.5
_LONGEST_BRIDGED = 30 * MINUTE
_JITTER = 1.1


@dataclass(frozen=True)
class Coverage:
    latest: Longs = field(default_factory=lambda: np.empty(0, np.int64))  # sample of each stream
    steps: Floats = field(default_factory=lambda: np.empty(0))  # its usual scrape interval
    # Rows of a stream, and the times of the samples on either side.
    blackouts: Longs = field(default_factory=lambda: np.empty((0, 3), np.int64))

    def after(self, rows: Table, samples: Samples) -> "Coverage":
        added = max(rows["stream"].max() + 1 - len(self.latest), 0)
        latest = np.pad(self.latest, (0, added), constant_values=NEVER)
        steps = np.pad(self.steps, (0, added), constant_values=np.nan)
        timed = rows[np.isfinite(rows["step"])]
        counts = np.bincount(timed["stream"], minlength=len(steps))
        sums = np.bincount(timed["stream"], timed["step"], len(steps))
        steps = np.divide(sums, counts, out=steps, where=counts > 0)

        first = samples.times.min()
        span = samples.end + 1 - first
        # The series of one scrape have the same times, so one of them will do.
        marks = np.add.reduceat(samples.times, samples.lengths.cumsum() - samples.lengths)
        is_used = np.zeros(len(rows), bool)
        kinds = np.column_stack([rows["stream"], rows["target"], marks])
        is_used[np.unique(kinds, axis=0, return_index=True)[1]] = True
        offsets = (rows["stream"] * span - first)[is_used].repeat(samples.lengths[is_used])
        scrapes = np.sort(offsets + samples.times[is_used.repeat(samples.lengths)])
        streams, times = np.divmod(scrapes[np.diff(scrapes, prepend=-1) > 0], span)
        times += first
        befores = np.where(np.diff(streams, prepend=-1), latest[streams], np.roll(times, 1))
        usual = np.fmax(_STEPS_OF_A_BLACKOUT * steps, _SHORTEST_BLACKOUT)
        blackouts = np.column_stack([streams, befores, times])[times - befores > usual[streams]]
        np.maximum.at(latest, streams, times)
        return Coverage(latest, steps, np.vstack([self.blackouts, blackouts]))

    def since(self, moment: int) -> "Coverage":
        return Coverage(self.latest, self.steps, self.blackouts[self.blackouts[:, 2] > moment])

    def known(self, stream: int, rows: Table, restarts: Table, edges: Longs) -> Flags:
        """The tables are the stream's. A short blackout is known if all counters ran through it."""
        known = np.ones(len(edges) - 1, bool)
        step = _JITTER * np.nan_to_num(self.steps[stream], nan=_SHORTEST_BLACKOUT)
        blackouts = self.blackouts[self.blackouts[:, 0] == stream, 1:].tolist()
        befores, afters = restarts["start"], restarts["end"]
        for start, end in [*blackouts, (self.latest[stream], EVER)]:
            # Targets are scraped in turn, so for each the blackout is up to a step longer.
            across = (befores <= start) & (afters >= end)
            stops = np.concatenate([rows["time"], befores[across]])
            stops = stops[(stops <= start) & (stops >= start - step)]
            begins = np.concatenate([rows["first_time"], afters[across]])
            begins = begins[(begins >= end) & (begins <= end + step)]
            if len(stops) or len(begins) or end - start > _LONGEST_BRIDGED + 2 * step:
                wider = stops.min(initial=start), begins.max(initial=end)
                known &= (edges[1:] <= wider[0]) | (edges[:-1] >= wider[1])
        return known
