"""No job and no result is lost, however the threads interleave."""

import sys
import threading

import pytest

from redraft.drivers.blocking import ThreadTaskGroup
from redraft.engine.effects import IO


@pytest.fixture(autouse=True)
def restless_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


def job(function, *arguments):
    return (yield (IO, function, None, arguments))


def results(group):
    ended = []
    while group.busy:
        assert group._signal.wait(30), "a job ended, or never began, without waking the run"
        ended += group.wait(None)
    return ended


@pytest.mark.parametrize("limit", [1, 3, None])
def test_each_job_ends_once_while_threads_come_and_go(limit):
    group = ThreadTaskGroup(limit)
    for size in [1, 2, 50] * 100:
        for number in range(size):
            group.start([job(int, number)])
        assert sorted(results(group)) == list(range(size))


def test_jobs_that_block_overlap_behind_many_that_do_not():
    for _ in range(20):
        group, barrier = ThreadTaskGroup(None), threading.Barrier(8)
        group.start([job(int, -1) if place % 50 else job(barrier.wait, 30) for place in range(400)])
        assert sorted(results(group)) == [-1] * 392 + list(range(8))
