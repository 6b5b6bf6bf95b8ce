"""The default model: a new segment is a tree of departures from a forecast. See docs/method.md."""

from flowshift.core.model.model import DefaultModel

__all__ = ["DefaultModel"]
