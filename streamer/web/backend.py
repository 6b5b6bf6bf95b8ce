"""What the daemon hands to its HTTP server."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry

from flowshift.streamer.communities.settings import CommunitySettings
from flowshift.streamer.feedback.rules import LiveRules

Probe = Callable[[], str | None]  # None when all is well, or else the reason


@dataclass(frozen=True)
class Backend:
    """The callables run on the server's threads, and must not block."""

    store_path: Path
    registry: CollectorRegistry
    liveness: Probe
    readiness: Probe
    owner: Callable[[str], str | None] = lambda stream: None  # its address, if another instance
    peers: Callable[[], list[str]] = list  # the addresses of the other instances
    is_restoring: Callable[[str], bool] = lambda stream: False
    communities: CommunitySettings = field(default_factory=CommunitySettings)
    # May raise UnavailableError.
    rules: Callable[[], LiveRules] = field(default_factory=lambda: cache(LiveRules))
    model: str = "default"
