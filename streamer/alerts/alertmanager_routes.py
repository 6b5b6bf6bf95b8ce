"""How long an Alertmanager may sit on an alert before it tells anyone, by its own configuration."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import yaml

from flowshift.streamer.alerts.receiver import DeliveryError

log = logging.getLogger(__name__)

_DEFAULTS = {"group_wait": "30s", "group_interval": "5m", "group_by": []}
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536e3}
_KEPT_SECONDS = 60.0
_UNREADABLE = (DeliveryError, yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError)


class AlertmanagerRoutes:
    """`get` takes a path under /api/v2 and its query, and gives the JSON there."""

    def __init__(self, get: Callable[[str, Mapping[str, str]], Any]) -> None:
        self._get = get
        self._delays: list[tuple[str, float]] = []  # empty while it will not say
        self._read_again_at = 0.0

    def slowest(self) -> float:
        """The longest delay on any route."""
        return max((delay for _, delay in self._delays_now()), default=_delay(_DEFAULTS))

    def differ(self) -> bool:
        return len({delay for _, delay in self._delays_now()}) > 1

    def delay(self, alert_id: str) -> float | None:
        """The longest on any route to the alert's receivers. None if the alert is not firing.

        Alertmanager goes through all its alerts to find one, so this is not for every alert.
        """
        if delays := self._delays_now():
            try:
                alerts = self._firing(alert_id)
                names = {receiver["name"] for alert in alerts for receiver in alert["receivers"]}
                return max((delay for name, delay in delays if name in names), default=None)
            except _UNREADABLE as error:
                _note(error)
        return self.slowest()

    def labels(self, alert_id: str) -> dict[str, str]:
        """Empty if the alert is not firing. One that cannot be read is left to run out."""
        try:
            return next((dict(alert["labels"]) for alert in self._firing(alert_id)), {})
        except _UNREADABLE:
            return {}

    def _firing(self, alert_id: str) -> Any:
        return self._get("alerts", {"filter": f'id="{alert_id}"'})

    def _delays_now(self) -> list[tuple[str, float]]:
        if time.monotonic() >= self._read_again_at:
            try:
                config = yaml.safe_load(self._get("status", {})["config"]["original"])
                self._delays = list(_delays(config["route"], _DEFAULTS))
            except _UNREADABLE as error:
                _note(error)
                self._delays = []
            self._read_again_at = time.monotonic() + _KEPT_SECONDS
        return self._delays


def _note(error: Exception) -> None:
    # Only the type of others, since their text may quote its configuration.
    why = error if isinstance(error, DeliveryError) else type(error).__name__
    log.info("Alertmanager's routes cannot be read (%s); allowing for a slow one", why)


def _delays(own: dict[str, Any], inherited: dict[str, Any]) -> Iterator[tuple[str, float]]:
    route = inherited | own
    yield route["receiver"], _delay(route)
    for child in own.get("routes", ()):
        yield from _delays(child, route)


def _delay(route: Mapping[str, Any]) -> float:
    """A new group waits for `group_wait`. An alert that joins one waits for its next round."""
    is_alone = not {"id", "..."}.isdisjoint(route["group_by"])
    return max(_seconds(route["group_wait"]), 0 if is_alone else _seconds(route["group_interval"]))


def _seconds(duration: str) -> float:
    parts = re.findall(r"(\d+)(ms|[smhdwy])", duration)
    return sum(int(count) * _UNIT_SECONDS[unit] for count, unit in parts)
