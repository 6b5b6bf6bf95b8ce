"""Sets some flows beside their forecast and its usual range, and says why they were no news."""

import math

from flowshift.core.answer import Answer, Question
from flowshift.core.data.days_off import ORDINARY
from flowshift.core.model.forecast import Forecast
from flowshift.core.model.leaves import cells_of
from flowshift.core.model.look import Look
from flowshift.core.model.normal import gauges_of, nodes_named, usual_range
from flowshift.core.model.roster import TOTAL_GAUGE
from flowshift.core.stream.calendar import Moment


def answer_to(question: Question, forecast: Forecast, look: Look, now: Moment) -> Answer:
    """As if the period raised no alert about these flows. `look` is from before it was judged."""
    table = forecast.table
    nodes = nodes_named(table, [None if name is None else [name] for name in question])
    cells, gauges = cells_of(table, nodes), gauges_of(forecast, nodes)
    observed = float(table.counts()[cells].sum())
    least = most = expected = float(forecast.shares[cells].sum()) * look.general
    if len(gauges):
        unit = forecast.mass if gauges[0] == TOTAL_GAUGE else 1.0
        expected = unit * look.outlook.expected[gauges[0]]
        least, most = unit * look.bands.lenient[-1, :, gauges[0]]
    low, high = usual_range(forecast, look, gauges, cells, expected)
    is_away = any(
        forecast.due.roll.is_away[side[named]].any()
        for side, named in zip(forecast.roster.gauges, nodes, strict=True)
        if named is not None
    )
    low_end, high_end = min(low, least * low / (expected or 1)), max(high, most + high - expected)

    if now.quiet == () or (any(question) and cells.any() and forecast.hushed[cells].all()):
        reason = "a quiet window covers it"
    elif is_away:
        reason = "it comes and goes by habit, and is away"
    elif low <= observed <= high:
        reason = "that is within its usual range"
    elif (look.struck & ~forecast.hushed)[cells].any() or look.held:
        reason = "an incident that is already open covers it, or a part of it"
    elif low_end <= observed <= high_end:
        reason = _excuse(forecast, now)
    else:
        reason = _too_little(observed, expected, forecast)
    return Answer(observed, float(expected), float(low_end), float(high_end), reason)


def _excuse(forecast: Forecast, now: Moment) -> str:
    if now.day != ORDINARY:
        return "it is a holiday, or beside one"
    if forecast.routine.is_unfamiliar:
        return "it is the stream's first weekend or working day"
    return "it has done that at this time before"


def _too_little(observed: float, expected: float, forecast: Forecast) -> str:
    moved, lesser = abs(observed - expected), min(observed, expected)
    if moved < forecast.min_amount:
        return f"it moved by less than min_amount, {forecast.min_amount:g}"
    if moved <= forecast.min_effect * lesser:
        return f"it moved by less than min_effect, {forecast.min_effect:.0%}"
    if moved <= math.expm1(forecast.caution) * lesser:
        least = math.exp(forecast.caution)
        return f"the stream is young, and so far reports only moves of {least:.1f}x"
    return "that is unusual, but so far too brief, or too small a part of the stream, for an alert"
