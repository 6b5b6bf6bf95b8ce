"""A stream's timeline, and one event."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from flowshift.core.data.periods import Period, format_period
from flowshift.core.events import Event, HeatMap
from flowshift.streamer.notebook.plots.canvas import BAND, INK, QUIET, Picture, label, styled
from flowshift.streamer.notebook.traces import StreamTrace

_MARKS = {"change": ("#c8321c", "o"), "volume": ("#7b4bc4", "D"), "reverted": ("#1d7a46", "v")}
_ACCENT = "#1f7a8c"
_CONTEXT = 30  # periods on each side of an event
_MOST_RATIO = 8


def timeline_figure(record: StreamTrace, stream: str) -> Figure:
    with styled():
        figure = Picture(
            11, 4.6, "Flows and alerts" + ("" if stream == "default" else f": {stream}")
        )
        totals, scores = figure.subplots(2, sharex=True, height_ratios=(3, 2))
        places = _places(record.periods)
        totals.plot(places, record.totals, color=_ACCENT, linewidth=1)
        scores.plot(places, record.scores, color=INK, linewidth=0.8)
        scores.axhline(0, color=QUIET, linewidth=0.6, linestyle="--")
        scores.set_yscale("symlog", linthresh=10)
        totals.set(ylabel="total", ylim=(0, None))
        scores.set(ylabel="score, in bits", xmargin=0)
        rows = {period: row for row, period in enumerate(record.periods)}
        for kind, (color, marker) in _MARKS.items():
            if at := [rows[event.period] for event in record.events if event.kind == kind]:
                heights = np.array(record.totals)[at]
                totals.scatter(
                    places[at],
                    heights,
                    55 if kind == "change" else 18,
                    color,
                    marker=marker,
                    label=kind,
                    zorder=3,
                )
        if record.events:
            figure.legend(loc="outside upper right", ncols=3)
        _draw_segments(totals, scores, record, places)
        totals.yaxis.set_major_formatter(EngFormatter(sep=""))
        scores.yaxis.set_major_formatter(EngFormatter(sep=""))
        _time_axis(scores, record.periods[0])
        return figure


def _draw_segments(upper: Axes, lower: Axes, record: StreamTrace, places: Any) -> None:
    first = 0
    for number, stretch in enumerate(record.stretches()):
        left, right = places[first], places[min(first + stretch.periods, len(places) - 1)]
        first += stretch.periods
        for axes in (upper, lower) if number % 2 else ():
            axes.axvspan(left, right, color=BAND, linewidth=0, zorder=0)
        if right - left > (places[-1] - places[0]) / 60:
            where: dict[str, Any] = {"transform": upper.get_xaxis_transform(), "ha": "center"}
            upper.text((left + right) / 2, 0.03, str(stretch.segment), color=QUIET, **where)


def event_figure(event: Event, record: StreamTrace) -> Figure:
    with styled():
        title = f"{format_period(event.period)}: {event.summary}"
        if not (heat_map := event.heat_map):
            figure = Picture(11, 3.4, title)
            _draw_course(figure.subplots(), event, record)
            return figure
        figure = Picture(11, 4.4 + 0.13 * len(heat_map.sources), title)
        grid = figure.add_gridspec(2, height_ratios=(2, 2.2 + 0.13 * len(heat_map.sources)))
        upper, lower = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        _draw_course(upper.subplots(), event, record)
        _draw_heat_map(lower.subplots(), heat_map)
        return figure


def _draw_course(axes: Axes, event: Event, record: StreamTrace) -> None:
    """The incident's leading flows against their forecast, or else the stream's total."""
    row = record.periods.index(event.period)
    near = slice(max(row - _CONTEXT, 0), row + _CONTEXT + 1)
    periods, values, shown = record.periods[near], record.totals[near], set(record.periods[near])
    incident = event.resolves or event.escalates or event.id
    samples = [sample for sample in record.samples.get(incident, ()) if sample.period in shown]
    is_total = not samples or any(e.id == incident and e.kind == "volume" for e in record.events)
    axes.set_title("The stream's total" if is_total else "The flows that moved most")
    if samples:
        periods, values, expected, low, high = map(list, zip(*samples, strict=True))
        places = _places(periods)
        axes.fill_between(places, low, high, color=_ACCENT, alpha=0.2, lw=0, label="usual range")
        axes.plot(places, expected, color=_ACCENT, linestyle="--", label="expected")
    axes.plot(_places(periods), values, color=INK, marker=".", label="observed")
    axes.axvline(
        _places([event.period])[0], color=_MARKS[event.kind][0], linewidth=1, label=event.kind
    )
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    _time_axis(axes, event.period)


def _draw_heat_map(axes: Axes, heat_map: HeatMap) -> None:
    expected, observed = np.array(heat_map.expected), np.array(heat_map.observed)
    # Added to both, so that the lightest pairs' noise does not outshine the rest.
    floor = 0.1 * np.mean((expected + observed)[expected + observed > 0].tolist() or [1])
    scale = LogNorm(1 / _MOST_RATIO, _MOST_RATIO)
    image = axes.imshow((observed + floor) / (expected + floor), "RdBu_r", scale, aspect="auto")
    for box in heat_map.outlines:
        size = box.right - box.left, box.bottom - box.top
        axes.add_patch(
            Rectangle((box.left - 0.5, box.top - 0.5), *size, fill=False, ec=INK, clip_on=False)
        )
    sources = _band_labels(heat_map.sources, heat_map.source_counts)
    targets = _band_labels(heat_map.targets, heat_map.target_counts)
    axes.set_yticks(range(len(sources)), sources, fontsize=8)
    axes.set_xticks(
        range(len(targets)), targets, fontsize=8, rotation=60, ha="right", rotation_mode="anchor"
    )
    axes.set_title("Observed against expected, from source (row) to target (column)")
    ticks = [1 / _MOST_RATIO, 1 / 2, 1, 2, _MOST_RATIO]
    bar = axes.figure.colorbar(image, ax=axes, pad=0.01)
    bar.set_ticks(ticks, labels=[f"{tick:g}x" for tick in ticks])
    bar.minorticks_off()


def _band_labels(names: Sequence[str], counts: Sequence[int]) -> list[str]:
    bands = zip(names, counts, strict=True)
    return [label(name, 28) + (f" +{count - 1:,}" if count > 1 else "") for name, count in bands]


def _places(periods: Sequence[Period]) -> Any:
    if isinstance(periods[0], int):
        return np.array(periods)
    return date2num(periods)  # type: ignore[no-untyped-call]


def _time_axis(axes: Axes, period: Period) -> None:
    if not isinstance(period, int):
        zone: tzinfo | None = getattr(period, "tzinfo", None)
        locator = AutoDateLocator(zone, minticks=3)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
