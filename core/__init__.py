"""Change detection and communities for flow networks. No I/O, no Kafka, no clock."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowshift.core.communities import find_communities
    from flowshift.core.data.flows import Flows
    from flowshift.core.detector import Detector
    from flowshift.core.errors import FlowError, StateError
    from flowshift.core.events import Event, Result
    from flowshift.core.segments import Segment
    from flowshift.core.settings import DetectorSettings
    from flowshift.streamer.notebook import detect

__all__ = [
    "Detector",
    "DetectorSettings",
    "Event",
    "FlowError",
    "Flows",
    "Result",
    "Segment",
    "StateError",
    "detect",
    "find_communities",
]

# Imported on first use: numba takes longer to load than `flowshift --help` may take in all.
_HOMES = {
    "Detector": ".detector",
    "DetectorSettings": ".settings",
    "Event": ".events",
    "FlowError": ".errors",
    "Flows": ".data.flows",
    "Result": ".events",
    "Segment": ".segments",
    "StateError": ".errors",
    "find_communities": ".communities",
    # It is the command line's reader and replay, so it lives with them. Nothing in core uses it.
    "detect": "flowshift.streamer.notebook",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
