"""Opens a detector that was saved in format 1.

Its segments and recent periods carry over as they are. Its default model was another, so the new
one rehearses what the old one expected, and then the last real periods.
"""

import math
from datetime import date, timedelta
from statistics import median
from typing import Any

import numpy as np

from flowshift.core.data.arrays import Floats
from flowshift.core.data.pair_table import PairTable
from flowshift.core.data.periods import Period, instant, parse_period
from flowshift.core.events import event_id
from flowshift.core.model import DefaultModel
from flowshift.core.model.leaves import Leaf
from flowshift.core.model.look import Look
from flowshift.core.model.roster import FLOW, TOTAL_GAUGE
from flowshift.core.settings import DetectorSettings
from flowshift.core.stream.calendar import DAY, MONTH, Calendar, Moment
from flowshift.core.stream.segmentation import column_of
from flowshift.core.stream.verdict import AlertKey

TURNS, LONGEST_TURN = 4, 24  # rehearsed of a cycle of days, months or numbered periods
LEAST_REHEARSED = 36


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """As format 2, but that a default model is left for `carry_over`, under "old"."""
    settings, calendar, segments = saved["settings"], saved["calendar"], saved["segmentation"]
    if settings["false_alert_every"] == 1000:  # the default then
        settings["false_alert_every"] = None
    gaps = sorted(calendar["gaps"])
    calendar["pace"] = gaps[len(gaps) // 4] if gaps else None
    columns = saved["ledger"]["pairs"]["arrays"]
    earlier_counts = columns.pop("earlier_counts")
    number, first, last, periods = segments["earlier"]
    earlier = {"number": number, "first": first, "last": last, "periods": periods}
    segments["interrupted"], segments["resumed"] = [], earlier
    if settings["model"] == "paper":
        return saved
    saved["old"] = {**saved.pop("model"), "columns": dict(columns), "alert": None}
    for label in calendar["labels"] if saved["old"]["incident"]["left"] else ():
        at = instant(parse_period(label))
        if event_id(saved["stream"], "change", at) == segments["cause"]:
            saved["old"]["alert"] = AlertKey("change", at, segments["first"])
            segments["interrupted"] = [{**earlier, "incident": at}]
            columns[column_of(earlier)] = earlier_counts
    return saved


def carry_over(
    saved: dict[str, Any], model: DefaultModel, table: PairTable, settings: DetectorSettings
) -> str | None:
    """Returns why, if the old model had failed and so is of no use."""
    old, step = saved["old"], saved["calendar"]["pace"]
    forecast = old["forecast"]
    noise = forecast["noise"]["linear"], forecast["noise"]["square"], forecast["total"]
    if not math.isfinite(old["columns"]["level"].sum() + sum(noise) + old["temper"]["terms"].sum()):
        return "the stored model is not finite"
    if forecast["periods"] < 2:
        return None
    real = [parse_period(label) for label in saved["calendar"]["labels"][-table.pending :]]
    recent = [table.counts(age).copy() for age in reversed(range(len(real)))]
    turn = len(forecast["season"]["visits"])
    has_rhythm = 0 < turn <= LONGEST_TURN and forecast["season"]["name"] != "daily"
    # A model that was still warming up has nothing to pass on but those periods.
    count = max(TURNS * turn * has_rhythm, LEAST_REHEARSED) * (forecast["periods"] >= old["needed"])
    calendar, random = Calendar(settings), np.random.default_rng(0)
    for period, counts in [
        *((p, None) for p in _before(real[0], step, count)),
        *zip(real, recent, strict=True),
    ]:
        calendar.advance(period)
        moment = calendar.moment()
        drawn = _drawn(saved, table, moment, has_rhythm, random) if counts is None else counts
        table.counts()[:], table.total = drawn, float(drawn.sum())
        look = model.rehearse(moment, is_real=counts is not None)
    table.pairs["foretold"][:], model.forecast.generals[:] = model.forecast.shares, look.general
    model.forecast.totals[:] = look.general * model.forecast.mass
    if old["alert"]:
        _reopen(old, model, table, look)
    return None


def _before(period: Period, step: int, count: int) -> list[Period]:
    ages = range(count, 0, -1)
    if isinstance(period, int):
        return [period - age * step for age in ages]
    if step < 28 * DAY:
        length = timedelta(microseconds=step)
        return [period - age * length for age in ages if period.toordinal() > age * step / DAY + 1]
    months = (12 * period.year + period.month - 1 - age * round(step / MONTH) for age in ages)
    return [date(month // 12, month % 12 + 1, 1) for month in months if month >= 12]


def _drawn(
    saved: dict[str, Any],
    table: PairTable,
    moment: Moment,
    has_rhythm: bool,
    random: np.random.Generator,
) -> Floats:
    """A period as the old model would have expected it, with its noise."""
    columns, forecast, volume = saved["old"]["columns"], saved["old"]["forecast"], saved["volume"]
    means: Floats = columns["level"].astype(np.float64) * math.exp(volume["level"])
    if has_rhythm and moment.places and moment.places[0].cycle.slots == len(columns["season"]):
        phase = moment.places[0].slot
        means *= np.maximum(1 + columns["season"][phase], 0)
        means *= math.exp(median(volume["offsets"].get(str(phase)) or [0]))
    for size, ends, side in zip(table.shape, table.grid[:2], ("source", "target"), strict=True):
        means *= random.lognormal(0, math.sqrt(forecast[f"{side}_noise"]["spread"]), size)[ends]
    means *= random.lognormal(0, math.sqrt(math.log1p(forecast["noise"]["square"])), len(means))
    quantum = max(
        forecast["noise"]["linear"], forecast["noise"]["grain"], 1e-9 * means.max(), 1e-100
    )
    return np.asarray(quantum * random.poisson(means / quantum), np.float64)


def _reopen(old: dict[str, Any], model: DefaultModel, table: PairTable, look: Look) -> None:
    """An incident's pairs have the direction of their leaf. It is watched by its strongest one."""
    columns, incidents = old["columns"], model.incidents
    values, owners = np.unique(columns["direction"], return_inverse=True)
    flow = np.bincount(owners, columns["level"] + columns["earlier_level"])
    lead = int(np.argmax(values**2 * flow))
    nodes = [
        np.isin(np.arange(n), ends[owners == lead])
        for n, ends in zip(table.shape, table.grid, strict=False)
    ]
    knee, sign = float(look.outlook.knees[TOTAL_GAUGE]), 1 if values[lead] > 0 else -1
    leaf = Leaf([*nodes], FLOW, sign, 1.0, knee, variance=0.0)
    incident = incidents.begin([leaf], look, old["alert"])
    incidents.keep_normal(incident, columns["earlier_level"])
    (reading,) = incidents.readings(incident, look)
    incident.leaves[0].depth, incident.reported = reading.distance, [1e300, 1e300]
    incident.age, incident.held_for = old["incident"]["periods"], -1
