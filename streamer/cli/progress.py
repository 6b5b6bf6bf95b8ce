"""Progress bars and notes, on standard error."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flowshift.streamer.common.text import printable
from flowshift.streamer.files.options import FileOptions

if TYPE_CHECKING:
    from flowshift.streamer.files.history import History
    from flowshift.streamer.raw.settings import RawSettings


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


@contextmanager
def progress(
    doing: str, total: int | None, unit: str, show: bool = True
) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with the number done so far. Only a terminal gets the bar."""
    if not (show and sys.stderr.isatty()):
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    count = "{task.completed:,}" + ("" if total is None else f" of {total:,}")
    columns = doing, BarColumn(), f"{count} {unit}", TimeRemainingColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda done: bar.update(task, completed=done)


def read_aloud(
    paths: Sequence[str],
    options: FileOptions,
    need_periods: bool = True,
    raw: "RawSettings | None" = None,
) -> "History":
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
