"""Progress bars and notes, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flowshift.streamer.common.text import printable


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
