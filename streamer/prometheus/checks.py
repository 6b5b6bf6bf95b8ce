"""Whether the server has what the settings name, and if not, what it has."""

import logging
from difflib import get_close_matches
from typing import Any

from flowshift.streamer.common.buckets import Buckets, clock_time
from flowshift.streamer.prometheus.api import Api, QueryError
from flowshift.streamer.prometheus.samples import SECOND
from flowshift.streamer.prometheus.selectors import Matcher, parse_filter, parse_metric, selector
from flowshift.streamer.prometheus.settings import PrometheusSettings

log = logging.getLogger(__name__)

_MOST_LISTED = 60


def checked_selector(api: Api, settings: PrometheusSettings, start: int, end: int) -> str:
    name, *filters = parse_metric(settings.metric or "")
    filters += [matcher for text in settings.filter for matcher in parse_filter(text)]
    index, metric = _Index(api, start, end), name.value

    if not (labels := index.labels(name)):
        zone = Buckets(settings.every, settings.timezone).zone
        first, last = (f"{clock_time(t * 1000, zone):%Y-%m-%d %H:%M %Z}" for t in (start, end))
        when = f"from {first} to {last}"
        if not (known := index.values("__name__")):
            raise QueryError(f"{api.name} has no data {when}")
        counters = [each for each in known if each.endswith(("_total", "_count"))]
        raise QueryError(f"{api.name} has no {metric} {when}. {_choice(metric, known, counters)}")
    _check_type(api, metric)

    named = [*settings.source_label, *settings.target_label, *settings.stream_label]
    # A filter that leaves something out holds while no series has its label.
    required = [*named, *(m.label for m in filters if m.operator == "=" and m.value)]
    for label in required:
        if label not in labels:
            raise QueryError(f"{metric} has no label {label!r}. {_choice(label, labels)}")
    for label in {matcher.label for matcher in filters} - set(labels):
        log.warning("%s has no label %r to filter by. %s", metric, label, _choice(label, labels))
    if filters and not index.labels(name, *filters):
        for matcher in filters:
            if not index.labels(name, matcher):
                values = index.values(matcher.label, name)
                choice = _choice(matcher.value, values)
                raise QueryError(f"no series of {metric} has {matcher}. {choice}")
        raise QueryError(f"no series of {metric} passes all of {selector(filters)} at once")

    is_free = "reporter" in labels and "reporter" not in [*named, *(m.label for m in filters)]
    if is_free and {"source", "destination"} <= set(index.values("reporter", name, *filters)):
        filters.append(Matcher("reporter", "!=", "destination"))
        log.info("Both ends report each request, so the filter %s is added", filters[-1])
    return selector([name, *filters])


class _Index:
    def __init__(self, api: Api, start: int, end: int) -> None:
        self._api = api
        self._range = {"start": start // SECOND, "end": end // SECOND + 1}

    def labels(self, *matchers: Matcher) -> list[str]:
        return [name for name in self._list("labels", matchers) if name != "__name__"]

    def values(self, label: str, *matchers: Matcher) -> list[str]:
        return self._list(f"label/{label}/values", matchers) if label.isidentifier() else []

    def _list(self, path: str, matchers: tuple[Matcher, ...]) -> list[str]:
        match = {"match[]": selector(matchers)} if matchers else {}
        shape: Any = list[str] | None
        return sorted(self._api.get(path, shape, self._range | match) or [])


def _check_type(api: Api, metric: str) -> None:
    try:
        known = api.get("metadata", dict[str, list[dict[str, str]]], {"metric": metric})
    except QueryError:
        return  # not every server keeps types
    types = {each.get("type") for each in known.get(metric, [])}
    if types == {"gauge"} and not metric.endswith("_total"):
        raise QueryError(f"{metric} is a gauge; flows are read from a counter")


def _choice(wrong: str, known: list[str], listed: list[str] | None = None) -> str:
    words = [f"Did you mean {guess!r}?" for guess in get_close_matches(wrong, known, 1)]
    if listed := listed or known:
        nearest = sorted(get_close_matches(wrong, listed, _MOST_LISTED, cutoff=0))
        rest = len(listed) - len(nearest)
        words.append(f"There are: {', '.join(nearest)}" + f" and {rest:,} more" * bool(rest))
    return " ".join(words)
