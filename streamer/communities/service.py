"""Serves communities to the HTTP API without holding up detection.

The work is done in a process of its own. A thread would not do: compiling and writing large files
hold the interpreter's lock, which the consuming thread needs.
"""

import multiprocessing
import threading
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import partial

from cachetools import LRUCache

from flowshift.streamer.communities import worker
from flowshift.streamer.communities.dated import Chronicle, Dated, GraphLike
from flowshift.streamer.communities.fingerprint import fingerprint
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.settings import CommunitySettings

CACHE_BYTES = 64 * 2**20
_ENTRY_BYTES = 1024


class BusyError(Exception):
    """The request was not served, and is worth trying again."""


class CommunityService(AbstractContextManager["CommunityService"]):
    """May be called from any thread. The worker starts with the first request."""

    def __init__(self, settings: CommunitySettings | None = None) -> None:
        self._settings = settings or CommunitySettings()
        self._lock = threading.RLock()
        self._answered: LRUCache[object, bytes] = LRUCache(CACHE_BYTES, _cached_size)
        self._in_hand: dict[object, Future[bytes]] = {}
        self._context = multiprocessing.get_context("spawn")  # forking a threaded process is unsafe
        self._workers_end, self._lifeline = self._context.Pipe(duplex=False)
        self._pool: ProcessPoolExecutor | None = None

    def find(self, graph: GraphLike, query: Query) -> Future[bytes]:
        return self._request((Dated.of(graph),), query)

    def compare(self, before: GraphLike, after: GraphLike, query: Query) -> Future[bytes]:
        return self._request((Dated.of(before), Dated.of(after)), query)

    def follow(self, chronicle: Chronicle, query: Query) -> Future[bytes]:
        return self._request(chronicle, query)

    def close(self) -> None:
        """Ends the worker without waiting for its search. Requests in hand get `BusyError`."""
        with self._lock:
            self._lifeline.close()
        if self._pool:
            self._pool.shutdown()
        self._workers_end.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, subject: tuple[Dated, ...] | Chronicle, query: Query) -> Future[bytes]:
        is_lineage = isinstance(subject, Chronicle)
        graphs = subject.segments.values() if isinstance(subject, Chronicle) else subject
        key = *((fingerprint(graph), str(span)) for graph, span in graphs), is_lineage, query
        reply: Future[bytes] = Future()
        reply.set_running_or_notify_cancel()  # callers share it, so none of them may cancel it
        with self._lock:
            if key in self._answered:
                reply.set_result(self._answered[key])
                return reply
            if key in self._in_hand:
                return self._in_hand[key]
            if self._lifeline.closed:
                raise BusyError("the daemon is stopping")
            if len(self._in_hand) >= self._settings.queue:
                raise BusyError("too many community searches are waiting; try again shortly")
            job = self._submit(subject, query)
            self._in_hand[key] = reply
            job.add_done_callback(partial(self._finish, key))
        return reply

    def _submit(self, subject: tuple[Dated, ...] | Chronicle, query: Query) -> Future[bytes]:
        call = partial(worker.answer, subject, query, self._settings.seconds)
        if self._pool:
            with suppress(BrokenExecutor):  # the worker has died, so another takes its place
                return self._pool.submit(call)
        self._pool = ProcessPoolExecutor(1, self._context, worker.start, (self._workers_end,))
        return self._pool.submit(call)

    def _finish(self, key: object, job: Future[bytes]) -> None:
        error = job.exception()
        with self._lock:
            reply = self._in_hand.pop(key)
            if not error and _cached_size(job.result()) <= CACHE_BYTES:
                self._answered[key] = job.result()
        if isinstance(error, BrokenExecutor):
            reply.set_exception(BusyError("the search was stopped, or ran out of memory"))
        elif error:
            reply.set_exception(error)
        else:
            reply.set_result(job.result())


def _cached_size(answer: bytes) -> int:
    return len(answer) + _ENTRY_BYTES
