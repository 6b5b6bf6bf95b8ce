import json
import multiprocessing
import os
import signal
import subprocess
import sys

import pytest

from flowshift.core import Flows
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.communities.query import Query
from flowshift.streamer.communities.service import BusyError, CommunityService
from flowshift.streamer.communities.settings import CommunitySettings


def pairs(count):
    return Flows.from_triples((f"s{n}", f"t{n}", 1) for n in range(count))


def community_count(reply):
    return json.loads(reply.result(120))["community_count"]


@pytest.fixture
def service():
    with CommunityService(CommunitySettings(queue=2)) as service:
        yield service


def start_worker(service):
    others = set(multiprocessing.active_children())
    assert community_count(service.find(pairs(2), Query())) == 2
    (worker,) = set(multiprocessing.active_children()) - others
    return worker


def test_requests_are_cached_shared_and_bounded(service):
    worker = start_worker(service)
    assert os.getpriority(os.PRIO_PROCESS, worker.pid) > os.nice(0) or os.nice(0) == 19
    os.kill(worker.pid, signal.SIGSTOP)
    try:
        waiting = [service.find(pairs(count), Query()) for count in (3, 4, 3)]
        assert waiting[0] is waiting[2]
        assert not waiting[0].cancel()
        with pytest.raises(BusyError, match="too many"):
            service.find(pairs(5), Query())
        assert service.find(pairs(2), Query()).done()
    finally:
        os.kill(worker.pid, signal.SIGCONT)
    assert list(map(community_count, waiting)) == [3, 4, 3]

    changes = service.compare(pairs(2), pairs(3), Query()).result(120)
    assert json.loads(changes)["summary"] == "1 community appeared, 2 nodes joined"
    with pytest.raises(UserError, match="json or csv"):
        service.compare(pairs(2), pairs(3), Query(format="gexf")).result(120)


def test_a_dead_worker_is_replaced(service):
    worker = start_worker(service)
    os.kill(worker.pid, signal.SIGSTOP)
    lost = service.find(pairs(3), Query())
    worker.kill()
    with pytest.raises(BusyError, match="stopped"):
        lost.result(120)
    assert community_count(service.find(pairs(3), Query())) == 3


def test_closing_answers_what_is_in_hand(service):
    reply = service.find(pairs(3), Query(method="idwoa"))
    service.close()
    with pytest.raises(BusyError):
        reply.result(0)
    with pytest.raises(BusyError, match="stopping"):
        service.find(pairs(4), Query())


def test_the_worker_does_not_outlive_a_killed_daemon():
    program = """
import os
from flowshift.core import Flows
from flowshift.streamer.communities.service import CommunityService, Query
service = CommunityService()
print(service.find(Flows.from_triples([]), Query()).result(), flush=True)
os.kill(os.getpid(), 9)
"""
    # The worker inherits the pipe, so this returns only when it too has gone.
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, b"community_count" in done.stdout) == (-9, True)
