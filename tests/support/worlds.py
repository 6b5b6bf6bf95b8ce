"""Small made-up streams for the detector's tests."""

from datetime import date, datetime, timedelta

import numpy as np

from flowshift.core import Detector, DetectorSettings

MONDAY = date(2024, 1, 1)
BLOCK = np.ix_(range(4), range(5))


def rates(seed, shape=(20, 24), mean=40):
    """Nodes of uneven size, the largest first."""
    random = np.random.default_rng(seed)
    sizes = np.outer(*(np.sort(random.lognormal(0, 0.6, n))[::-1] for n in shape))
    sizes *= random.lognormal(0, 0.3, shape)
    return sizes * mean / sizes.mean()


def scaled(matrix, where, factor):
    changed = matrix.copy()
    changed[where] *= factor
    return changed


def draw(seed, schedule, noise=0.15):
    """Overdispersed counts for each matrix of rates."""
    random = np.random.default_rng([seed, 1])
    return [random.poisson(each * random.lognormal(0, noise, each.shape)) for each in schedule]


def days(count):
    return [MONDAY + timedelta(day) for day in range(count)]


def watch(matrices, periods=None, **settings):
    """Every result, with the periods numbered unless they are given."""
    detector = Detector(DetectorSettings(**settings))
    periods = range(len(matrices)) if periods is None else periods
    return [detector.update(*each) for each in zip(periods, matrices, strict=True)]


def events(results, kind=None):
    return [event for result in results for event in result.events if kind in (None, event.kind)]


def story(results):
    return [(event.kind, event.period, event.detected_at) for event in events(results)]


def eventful(seed):
    """A weekly rhythm with a lasting change, a burst, a flood, and small nodes coming and going."""
    usual = rates(seed, (12, 10))
    moved = scaled(usual, np.ix_(range(3), range(3)), 3)
    schedule = [usual] * 30 + [moved] * 20 + [scaled(moved, np.s_[4], 5)] * 2 + [moved] * 12
    random = np.random.default_rng(seed)
    for day, each in enumerate(schedule):
        each = scaled(each, np.s_[:, ::2], 0.6 if day % 7 > 4 else 1)
        schedule[day] = scaled(each, np.s_[9:], random.random((3, 1)) < 0.7) * (1 + 9 * (day == 58))
    return draw(seed, schedule)


SEASONAL = ("monthly", "hourly")


def seasonal(name):
    """Periods and matrices with a strong rhythm, and one change in the last period."""
    if name == "monthly":
        periods = [date(2000 + month // 12, month % 12 + 1, 1) for month in range(96)]
        busy = [period.month in (3, 4) for period in periods]
    else:
        periods = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(24 * 32)]
        busy = [9 <= period.hour < 17 for period in periods]
    schedule = [scaled(rates(5, (8, 8), 200), np.s_[:3], 1 + is_busy) for is_busy in busy]
    schedule[-1] = scaled(schedule[-1], np.s_[:, 1], 0)
    return periods, draw(5, schedule, noise=0.05)
