"""Replays a history, on several cores if that pays. Observers cannot tell the difference."""

import heapq
import sqlite3
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from operator import attrgetter

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.files.flow_history import FlowHistory, StreamSize
from flowshift.streamer.pipeline.runner import Replay
from flowshift.streamer.replay.tasks import Plan, ReplayTask, run_in_worker

# Rough seconds of one core. A worker is started only for more work than its start takes.
WORKER_SECONDS = 2.0
_STREAM_SECONDS, _PERIOD_SECONDS, _PAIR_SECONDS = 1e-2, 1e-4, 5e-8
_SHARES_PER_CORE = 32  # so that the cores finish together

Advance = Callable[[float], object]  # is told of so many more periods


def replay_history(
    history: FlowHistory,
    replay: Replay,
    jobs: int | None = None,
    on_periods: Callable[[int], object] = lambda done: None,
) -> None:
    """`jobs` is the most processes to use, this one included."""
    done = 0.0

    def advance(periods: float) -> None:
        nonlocal done
        done += periods
        on_periods(round(done))

    if (cores := _cores_for(history, len(replay.variants), jobs)) > 1:
        with closing(_finished_shares(history, replay, cores, advance)) as shares:
            for tasks in shares:
                _play(tasks, replay)
    else:
        for stream in history.streams:
            for period, flows in history.periods_of(stream):
                replay.push(stream, period, flows)
                advance(1)
            replay.finish_streams()


def _seconds(size: StreamSize) -> float:
    return _STREAM_SECONDS + _PERIOD_SECONDS * size.periods + _PAIR_SECONDS * size.pairs


def _cores_for(history: FlowHistory, variants: int, jobs: int | None) -> int:
    """The longest stream is this process's work in any case."""
    seconds = list(map(_seconds, history.sizes.values()))
    spare = variants * sum(seconds) - max(seconds, default=0)
    useful = min(1 + int(spare / WORKER_SECONDS), variants * len(seconds))
    if useful <= 1 or jobs:
        return min(useful, jobs or 1)

    from flowshift.streamer.common.workers import usable_cores  # slow to import

    return min(useful, usable_cores())


def _shares(history: FlowHistory, cores: int) -> Iterator[tuple[list[str], bool]]:
    """Runs of streams, and whether each is so long that it should not be left until last."""
    per_core = sum(map(_seconds, history.sizes.values())) / cores
    streams, seconds = [], 0.0
    for stream, size in history.sizes.items():
        streams.append(stream)
        if (seconds := seconds + _seconds(size)) > per_core / _SHARES_PER_CORE:
            yield streams, seconds > per_core / 4
            streams, seconds = [], 0.0
    if streams:
        yield streams, False


def _finished_shares(
    history: FlowHistory, replay: Replay, cores: int, advance: Advance
) -> Generator[list[ReplayTask], None, None]:
    """In order, each with a task for every variant. While one is not ready, this process works."""
    from flowshift.streamer.common.workers import worker_pool

    variants, observers = range(len(replay.variants)), replay.observers
    plan = Plan(
        replay.variants,
        any(observer.needs_every_period for observer in observers),
        any(observer.needs_state for observer in observers),
    )
    with _plain_errors(), worker_pool(cores - 1) as (pool, folder):
        plan.save(folder, history)
        shares = [
            ([ReplayTask(folder / f"{number}-{each}", streams, each) for each in variants], is_long)
            for number, (streams, is_long) in enumerate(_shares(history, cores))
        ]
        untried = deque(t for tasks, _ in sorted(shares, key=lambda s: not s[1]) for t in tasks)
        elsewhere = {task.path: pool.submit(run_in_worker, task) for task in untried}
        for tasks, _ in shares:
            for task in tasks:
                while untried and task.path in elsewhere and not elsewhere[task.path].done():
                    other = untried.popleft()
                    if other.run(plan, history, lambda: advance(1 / len(variants))):
                        del elsewhere[other.path]
                if task.path in elsewhere:
                    elsewhere[task.path].result()
                    advance(sum(history.sizes[s].periods for s in task.streams) / len(variants))
            yield tasks


def _play(tasks: list[ReplayTask], replay: Replay) -> None:
    outcomes = heapq.merge(*(task.outcomes() for task in tasks), key=attrgetter("place"))
    for (*_, variant), detector, outcome in outcomes:
        if isinstance(outcome, UserError):
            raise outcome
        if outcome is None:
            replay.end_stream(detector)
        else:
            replay.add(variant, detector, outcome)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise UserError(
            "a worker process died, most likely for want of memory; try --jobs 1"
        ) from None
    except (OSError, sqlite3.OperationalError) as error:
        raise UserError(
            f"cannot share the work among processes: {error}; TMPDIR says where their files go, "
            "and --jobs 1 needs none"
        ) from None
