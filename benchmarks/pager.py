"""Incidents found and other pages on weeks of made-up traffic, and what each part is worth.

python benchmarks/pager.py [--seeds N ...] [--without PART ...]

The worlds are those of tests/support/operations.py. Each row takes one part out of the model.
"""

import argparse
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from flowshift.core import DetectorSettings
from flowshift.core.model import kinds
from flowshift.core.model.absence import Absence
from flowshift.core.model.peaks import Peaks
from flowshift.core.model.roster import PARTNERS
from flowshift.core.model.routine import Routine
from flowshift.core.model.step_noise import StepNoise

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from operations import WORLDS, tally, watched, with_incidents

BANDS, TEMPERED = Routine.bands, Peaks.tempered


def idle(part, method):
    return patch.object(part, method, lambda *_: None)


def deaf_to(is_muted):
    return patch.object(Peaks, "tempered", lambda *given: np.where(is_muted, 0, TEMPERED(*given)))


REMOVALS = {
    "nothing": nullcontext(),
    "routine": nullcontext(),  # a setting takes it out
    "precedents": patch.object(
        Routine, "bands", lambda routine, seen, gates: BANDS(routine, seen, gates + 1e9)
    ),
    "tempering": idle(Peaks, "_fit"),
    "absence": idle(Absence, "learn"),
    "scars": idle(StepNoise, "learn_scars"),
    "spans": deaf_to((kinds.SPAN_OF > 0) & ~kinds.IS_SEARCH),
    "partners": deaf_to(np.isin(kinds.SORT_OF, (PARTNERS, PARTNERS + 1))),
    "blocks": deaf_to(kinds.IS_SEARCH),
}


def worlds(seeds):
    for seed in seeds:
        for make in WORLDS.values():
            random = np.random.default_rng(seed)
            yield with_incidents(make(random), random)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[41])
    parser.add_argument("--without", nargs="+", choices=REMOVALS, default=list(REMOVALS))
    arguments = parser.parse_args()
    print("without      incidents  found  named  closed  other pages: in the first 8 days, later")
    for part in arguments.without:
        settings = DetectorSettings(season="none" if part == "routine" else "auto")
        sums = Counter()
        with REMOVALS[part]:
            for world in worlds(arguments.seeds):
                sums.update(tally(world, watched(world, settings)))
        columns = ("incidents", "found", "named", "closed", "early", "later")
        print(f"{part:12}", *(f"{sums[column]:7}" for column in columns), flush=True)


if __name__ == "__main__":
    main()
