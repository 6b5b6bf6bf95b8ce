"""The default model: a new segment is a tree of departures from the open segment's forecast."""

from flowshift.core.departures.model import DepartureModel

__all__ = ["DepartureModel"]
