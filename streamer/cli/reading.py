"""Reading the files that a command is given."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from flowshift.streamer.common.progress import progress, say
from flowshift.streamer.files.options import FileOptions

if TYPE_CHECKING:
    from flowshift.streamer.files.flow_history import FlowHistory
    from flowshift.streamer.raw.settings import RawSettings


def read_aloud(
    paths: Sequence[str],
    options: FileOptions,
    need_periods: bool = True,
    raw: "RawSettings | None" = None,
) -> "FlowHistory":
    """`read_flows`, with its progress and its notes shown. `raw` applies to a file of events."""
    from flowshift.streamer.files.reader import read_flows

    with progress("Reading", None, "rows") as show:
        if raw:
            from flowshift.streamer.raw.from_files import read_flows_or_events

            history = read_flows_or_events(paths, options, raw, show)
        else:
            history = read_flows(paths, options, need_periods=need_periods, on_rows=show)
    for note in history.notes:
        say(f"Note: {note}")
    return history
